package ctest

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"gpushard/internal/host/proc"
)

// runCtest runs ctest on the user's streams. With a replacer, what it prints is rewritten on the way.
func (c *call) runCtest(args []string, replacer *strings.Replacer) proc.Outcome {
	command := proc.Command{
		Args: slices.Concat([]string{c.options.Ctest}, args), Dir: c.Dir, Env: c.Env,
		Stdin: c.options.Stdin, Signals: c.Signals, Supervised: true,
	}
	c.connect(&command, replacer, io.Discard)
	return proc.Run(context.Background(), command) // a stop reaches it as the signal
}

// connect sends a command's output to the user and to also.
func (c *call) connect(command *proc.Command, replacer *strings.Replacer, also io.Writer) {
	stdout, stderr := c.options.Stdout, c.options.Stderr
	command.Stdout = io.MultiWriter(also, &rewriter{to: stdout, replacer: replacer, timedOut: &c.timedOut})
	command.Stderr = io.MultiWriter(also, &rewriter{to: stderr, replacer: replacer, timedOut: &c.timedOut})
	command.Imitate(stdout, stderr)
}

// readerPatience is how long output may stay unread once a test has timed out.
const readerPatience = 5 * time.Second

// rewriter passes ctest's output to the user. It replaces text within each write, which is enough
// because ctest writes a line that has a path at once.
type rewriter struct {
	to       io.Writer
	replacer *strings.Replacer
	timedOut *atomic.Bool
	// stuck is where a write that was given up on will end. Until it does, output is dropped.
	stuck chan error
}

func (r *rewriter) Write(data []byte) (int, error) {
	if r.stuck != nil && len(r.stuck) == 0 {
		return len(data), nil
	}
	text, written := string(data), make(chan error, 1)
	if r.stuck = nil; r.replacer != nil {
		text = r.replacer.Replace(text)
	}
	go func() {
		_, err := io.WriteString(r.to, text)
		written <- err
	}()
	for {
		select {
		case err := <-written:
			return len(data), err
		case <-time.After(readerPatience):
			if r.timedOut.Load() {
				r.stuck = written
				return len(data), nil
			}
		}
	}
}
