package command

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/engine/runner"
	"gpushard/internal/host/proc"
)

// connectOutput sends the command's output both on and to the runner.
func (t *Test) connectOutput(command *proc.Command, attempt runner.Attempt) {
	command.Stdout = io.MultiWriter(attempt.Output, t.Stdout)
	command.Stderr = io.MultiWriter(attempt.ErrOutput, t.Stderr)
	stdout, _ := t.Stdout.(*os.File)
	stderr, _ := t.Stderr.(*os.File)
	command.Imitate(stdout, stderr)
	if command.Terminal != nil && isBareBash(command.Args) {
		command.Stdout, command.Stderr = stdout, stderr
	}
}

// isBareBash reports whether a command is bash with no script. It looks for its terminal on stderr,
// where other shells use stdin, and quits if it finds our copy.
func isBareBash(args []string) bool {
	isOperand := func(arg string) bool { return !strings.HasPrefix(arg, "-") }
	return filepath.Base(args[0]) == "bash" && !slices.ContainsFunc(args[1:], isOperand)
}
