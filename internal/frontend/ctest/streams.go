package ctest

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"gpushard/internal/host/proc"
)

// runCtest runs ctest on the user's streams. With a replacer, what it prints is rewritten on the way.
func (c *call) runCtest(ctx context.Context, args []string, replacer *strings.Replacer) proc.Outcome {
	command := proc.Command{
		Args: slices.Concat([]string{c.options.Ctest}, args), Dir: c.options.Dir, Env: c.options.Env,
		Stdin: c.options.Stdin, Signals: c.options.Signals, Supervised: true,
	}
	if c.options.Signals != nil {
		ctx = context.WithoutCancel(ctx)
	}
	c.connect(&command, replacer, io.Discard)
	return proc.Run(ctx, command)
}

// connect sends a command's output to the user and to also. Streams that end in one place share a
// pipe, which keeps their order.
func (c *call) connect(command *proc.Command, replacer *strings.Replacer, also io.Writer) {
	stdout, stderr := c.options.Stdout, c.options.Stderr
	command.Stdout, command.Stderr = io.MultiWriter(also, rewriter{stdout, replacer}), io.MultiWriter(also, rewriter{stderr, replacer})
	stdoutInfo, stdoutErr := stdout.Stat()
	stderrInfo, stderrErr := stderr.Stat()
	if stdoutErr != nil || stderrErr != nil {
		return
	}
	if os.SameFile(stdoutInfo, stderrInfo) {
		command.Stderr = command.Stdout
	}
	if stdoutInfo.Mode()&os.ModeCharDevice != 0 && term.IsTerminal(int(stdout.Fd())) {
		command.Terminal = stdout
	}
}

// rewriter replaces text within each write. ctest writes each line that has a path at once.
type rewriter struct {
	to       io.Writer
	replacer *strings.Replacer
}

func (r rewriter) Write(data []byte) (int, error) {
	if r.replacer == nil {
		return r.to.Write(data)
	}
	_, err := io.WriteString(r.to, r.replacer.Replace(string(data)))
	return len(data), err
}
