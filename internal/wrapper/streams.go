package wrapper

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"gpushard/internal/proc"
	"gpushard/internal/runner"
)

// connectOutput sends the command's output both on and to the runner. Streams that end in one
// place share a pipe, which keeps their order.
func (t *Test) connectOutput(command *proc.Command, attempt runner.Attempt) {
	command.Stdout = io.MultiWriter(attempt.Output, t.Stdout)
	command.Stderr = io.MultiWriter(attempt.ErrOutput, t.Stderr)
	stdout, _ := t.Stdout.(*os.File)
	stderr, _ := t.Stderr.(*os.File)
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

// input gives each attempt the same stdin, where that can be done.
type input struct {
	file *os.File
	// start is where a file stood at the first attempt. It is -1 before that, and for what cannot seek.
	start int64
	// spent means that a pipe had data, which the first attempt may have taken.
	spent bool
}

func (i *input) repeatable() bool { return !i.spent }

// prepare is called before each attempt.
func (i *input) prepare() error {
	if i.spent {
		return errors.New("a workaround runs this test's cases in groups, which cannot all read the same pipe; redirect its input from a file")
	}
	if i.start >= 0 {
		_, err := i.file.Seek(i.start, io.SeekStart)
		return err
	}
	var err error
	if i.start, err = i.file.Seek(0, io.SeekCurrent); err != nil {
		waiting, err := unix.IoctlGetUint32(int(i.file.Fd()), unix.TIOCINQ)
		i.start, i.spent = -1, err == nil && waiting > 0 && !term.IsTerminal(int(i.file.Fd()))
	}
	return nil
}
