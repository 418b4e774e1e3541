// Package console writes the tools' own messages and progress line. Piped output stays plain.
package console

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"gpushard/internal/base/environ"
)

const clearLine = "\r\x1b[K"

// Console is a tool's stderr. It is safe for concurrent use, and a reader that has stalled holds it up only once.
type Console struct {
	tool   string
	out    io.Writer
	env    environ.Env
	writes queue
	// progress belongs to the write that is under way.
	progress string
}

// New returns a console whose messages start with the tool's name.
func New(tool string, out io.Writer, env environ.Env) *Console {
	return &Console{tool: tool, out: out, env: env}
}

// Printf writes one message.
func (c *Console) Printf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	c.Above(func() { fmt.Fprintf(c.out, "%s: %s\n", c.tool, message) })
}

// Warnf writes one warning.
func (c *Console) Warnf(format string, args ...any) {
	c.Printf("warning: %s", fmt.Sprintf(format, args...))
}

// Above runs write, which prints whole lines to any stream, with the progress line out of its way.
// If nobody reads, write may run after Above has returned, or never.
func (c *Console) Above(write func()) {
	c.writes.do(func() {
		if c.progress != "" {
			fmt.Fprint(c.out, clearLine)
			defer fmt.Fprint(c.out, c.progress)
		}
		write()
	})
}

// Flush waits until all that was written has been read, or ctx ends.
func (c *Console) Flush(ctx context.Context) { c.writes.wait(ctx) }

// Progress shows line at the foot of a terminal, and does nothing elsewhere. An empty line clears it.
func (c *Console) Progress(line string) {
	width := Width(c.out, c.env)
	if width == 0 || line != "" && c.writes.stalled() {
		return
	}
	runes := []rune(Printable(line))
	c.writes.do(func() {
		c.progress = string(runes[:min(len(runes), width-1)])
		fmt.Fprint(c.out, clearLine, c.progress)
	})
}

// Width returns the number of columns of the terminal behind w, or 0 if w cannot be redrawn.
func Width(w io.Writer, env environ.Env) int {
	file, ok := w.(*os.File)
	if !ok || env.Get("TERM") == "dumb" {
		return 0
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0
	}
	if width == 0 {
		return 80 // a terminal that was never given a size
	}
	return width
}

// UsesColor reports whether w may be sent colour codes.
func UsesColor(w io.Writer, env environ.Env) bool {
	return env.Get("NO_COLOR") == "" && Width(w, env) > 0
}
