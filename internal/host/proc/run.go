// Package proc runs a command as a whole process tree: signals reach all of it once, and
// nothing of it is left when Run returns.
package proc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/environ"
	"gpushard/internal/result"
)

const defaultGrace = 5 * time.Second

// Command is a program to run.
type Command struct {
	// Args[0] is sought on the PATH of Env.
	Args []string
	Env  environ.Env
	Dir  string
	// Stdin is empty when nil.
	Stdin *os.File
	// Stdout and Stderr are discarded when nil. If they are the same writer, the order of the two is kept.
	Stdout, Stderr io.Writer
	// Terminal, if set, is the terminal that Stdout leads to. The command then sees one of that size.
	Terminal *os.File
	// Hold is a file that the tree inherits, on a descriptor too high for scripts to reuse.
	Hold *os.File
	// CPUs narrows the tree's affinity, unless it would leave no CPU.
	CPUs []int
	// Signals are passed on to the tree. SIGTERM is followed by SIGKILL after Grace.
	Signals <-chan os.Signal
	// Hurry, once closed, stops Run from waiting long for a Stdout or Stderr that nobody reads.
	Hurry <-chan struct{}
	// Grace is the time from SIGTERM to SIGKILL, 5 s if zero.
	Grace time.Duration
	// Supervised puts a process of its own between the caller and the tree. Without it Run takes
	// every new child of the caller as part of the tree, so set it unless Run starts the only one.
	// The program must call SuperviseIfAsked.
	Supervised bool
	// Supervisors, if set, lends the supervisor. Otherwise one is started for this command alone.
	Supervisors *Supervisors
}

// Outcome is how a command ended.
type Outcome struct {
	// ExitCode is as a shell would give it: 128 plus Signal after a fatal one, 126 or 127 if it could not start.
	ExitCode int
	Signal   syscall.Signal
	// Stopped means that the context ended first, and the tree was sent SIGTERM for that.
	Stopped bool
	// Interrupted means that Ctrl-C or Ctrl-\ ended the command while it had the terminal, so the caller got no signal.
	Interrupted bool
	// Escaped means that the supervisor died, so part of the tree may still run.
	Escaped bool
	// Err is set when the command could not be started, or its output could not be passed on.
	Err error
}

// Run runs the command until it exits or ctx ends, then kills and reaps whatever it left behind.
func Run(ctx context.Context, command Command) Outcome {
	if len(command.Args) == 0 {
		return ownFailure(errors.New("no command to run"))
	}
	if command.Grace == 0 {
		command.Grace = defaultGrace
	}
	streams, err := openStreams(command)
	if err != nil {
		return ownFailure(fmt.Errorf("cannot make pipes for %s: %w", command.Args[0], err))
	}

	var outcome Outcome
	if command.Supervised {
		outcome = runSupervised(ctx, command, streams.files)
	} else {
		outcome = runDirect(ctx, command, streams.files)
	}
	if err := streams.finish(command.Hurry); err != nil && outcome.ExitCode == 0 {
		return ownFailure(fmt.Errorf("cannot pass on the output of %s: %w", command.Args[0], err))
	}
	return outcome
}

func ownFailure(err error) Outcome { return Outcome{ExitCode: result.ExitOwnFailure, Err: err} }

func runDirect(ctx context.Context, command Command, files [3]*os.File) Outcome {
	// The kernel sends the parent-death signal when the starting thread ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return ownFailure(fmt.Errorf("cannot adopt orphaned processes: %w", err))
	}
	processes := newTree()
	var failure Outcome
	if processes.group, failure = start(command, files); failure.Err != nil {
		return failure
	}
	defer processes.tieToCaller()()
	terminal := jobControl{tree: processes}
	exited, stopped := make(chan struct{}), make(chan bool)
	go func() { stopped <- relay(ctx, command, exited, terminal.send) }()
	status, err := waitFor(processes.group, &terminal)
	close(exited)
	outcome := Outcome{ExitCode: status.ExitStatus(), Stopped: <-stopped}
	outcome.Interrupted = terminal.lent != nil && (status.Signal() == syscall.SIGINT || status.Signal() == syscall.SIGQUIT)
	processes.killAndReap()
	terminal.takeBack()
	if err != nil {
		return ownFailure(fmt.Errorf("cannot wait for %s: %w", command.Args[0], err))
	}
	if status.Signaled() {
		outcome.Signal, outcome.ExitCode = status.Signal(), result.ExitSignalBase+int(status.Signal())
	}
	return outcome
}

// relay sends the tree the signals meant for it until it exits, and reports whether ctx stopped it.
func relay(ctx context.Context, command Command, exited <-chan struct{}, send func(syscall.Signal)) (stopped bool) {
	var kill <-chan time.Time
	for done := ctx.Done(); ; {
		signal := syscall.SIGTERM
		select {
		case <-exited:
			return stopped
		case <-done:
			done, stopped = nil, true
		case received := <-command.Signals:
			signal = received.(syscall.Signal)
		case <-kill:
			signal = syscall.SIGKILL
		}
		send(signal)
		if signal == syscall.SIGTERM && kill == nil {
			kill = time.After(command.Grace)
		}
	}
}

// waitFor waits for child to end, and meanwhile reaps the orphans that come to us.
func waitFor(child int, terminal *jobControl) (unix.WaitStatus, error) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case pid != child:
		case status.Stopped():
			terminal.childStopped(status.StopSignal())
		default:
			return status, nil
		}
	}
}
