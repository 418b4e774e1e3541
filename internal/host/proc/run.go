// Package proc runs a command as a whole process tree: signals reach all of it once, every stop
// takes bounded time, and nothing that can be killed is left when Run returns.
package proc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/result"
)

const (
	defaultGrace = 5 * time.Second
	// defaultKillWait is long because a killed process has to give back its GPU memory.
	defaultKillWait = 10 * time.Second
)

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
	// Socket, if set, becomes the command's descriptor 3.
	Socket *os.File
	// CPUs narrows the tree's affinity, unless it would leave no CPU.
	CPUs []int
	// Signals are passed on to the tree. One of StopSignals is followed by SIGKILL after Grace.
	Signals <-chan os.Signal
	// StopWith is sent when the context ends, SIGTERM if zero.
	StopWith syscall.Signal
	// Grace is the time from a stop signal to SIGKILL, 5 s if zero.
	Grace time.Duration
	// KillWait is the time from SIGKILL until what still lives counts as unkillable, 10 s if zero.
	// It is halved when SIGKILL follows a stop signal.
	// SignalledKillWait, if set, takes its place after a stop signal in Signals.
	KillWait, SignalledKillWait time.Duration
	// Started and BeforeStop, if set, are given the process above all of the tree's: the one when the
	// command has been started, and the other before the first signal that asks it to stop.
	Started, BeforeStop func(root int)
	// Supervised puts a process of its own between the caller and the tree. Without it Run takes
	// every new child of the caller as part of the tree, so set it unless Run starts the only one.
	// The program must call SuperviseIfAsked.
	Supervised bool
	// LeaveRunning leaves alive what the command started, if it exits by itself and was not told to
	// stop. It is for a script, whose servers are meant to outlast it. It needs Supervised.
	LeaveRunning bool
	// AwaitOutput makes the command last for as long as a process of its tree has the pipe to Stdout
	// open. It needs Supervised.
	AwaitOutput bool
	// Supervisors, if set, lends the supervisor. Otherwise one is started for this command alone.
	Supervisors *Supervisors
}

// Outcome is how a command ended.
type Outcome struct {
	// ExitCode is as a shell would give it: 128 plus Signal after a fatal one, 126 or 127 if it could not start.
	ExitCode int
	Signal   syscall.Signal
	// Stopped means that the context ended first, and the tree was sent StopWith for that.
	Stopped bool
	// Interrupted means that Ctrl-C or Ctrl-\ ended the command while it had the terminal, so the caller got no signal.
	Interrupted bool
	// Escaped means that the supervisor died, so part of the tree may still run.
	Escaped bool
	// Unkillable describes the processes that outlived SIGKILL, which is how a hung GPU driver looks.
	// Command.Hold stays open until they are gone, even if the caller exits.
	Unkillable string
	// Err is set when the command could not be started, or its output could not be passed on.
	Err error
}

// Run runs the command until it exits or ctx ends, then kills and reaps whatever it left behind.
func Run(ctx context.Context, command Command) Outcome {
	if len(command.Args) == 0 {
		return ownFailure(errors.New("no command to run"))
	}
	streams, err := openStreams(command)
	if err != nil {
		return ownFailure(fmt.Errorf("cannot make pipes for %s: %w", command.Args[0], err))
	}
	w := &watch{ctx: ctx, command: command}
	var outcome Outcome
	if command.Supervised {
		outcome = w.runSupervised(streams.files)
	} else {
		outcome = w.runDirect(streams.files)
	}
	if err := streams.finish(w.awaitOutput); err != nil && outcome.ExitCode == 0 {
		outcome.ExitCode, outcome.Err = result.ExitOwnFailure, fmt.Errorf("cannot pass on the output of %s: %w", command.Args[0], err)
	}
	return outcome
}

func ownFailure(err error) Outcome { return Outcome{ExitCode: result.ExitOwnFailure, Err: err} }

func (c Command) grace() time.Duration    { return cmp.Or(c.Grace, defaultGrace) }
func (c Command) killWait() time.Duration { return cmp.Or(c.KillWait, defaultKillWait) }
