package proc

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"gpushard/internal/result"
)

// readerPatience is how long a command that was told to stop waits for its last output to be read.
const readerPatience = 2 * time.Second

// ending is how a tree's first process ended. A supervisor sends it to its caller as JSON.
type ending struct {
	ExitCode             int
	Signal               syscall.Signal
	Interrupted, Escaped bool
	Err                  string
	// Lingering means that other processes are still being killed. A second ending follows when they are gone.
	Lingering bool
}

func failedEnding(failure Outcome) ending {
	return ending{ExitCode: failure.ExitCode, Err: failure.Err.Error()}
}

// watch keeps the clocks of one command. It runs in the caller, so no stop depends on a supervisor's health.
type watch struct {
	ctx     context.Context
	command Command
	// stopping is set once the command has been told to stop.
	stopping bool
}

// await passes signals to the tree below root until it is gone, or has outlived SIGKILL for too long. It reports which.
func (w *watch) await(root int, endings <-chan ending, send func(syscall.Signal)) (outcome Outcome, gone bool) {
	outcome = Outcome{ExitCode: result.ExitSignalBase + int(syscall.SIGKILL), Signal: syscall.SIGKILL}
	if w.command.Started != nil {
		w.command.Started(root)
	}
	var kill, giveUp <-chan time.Time
	for done := w.ctx.Done(); ; {
		signal := syscall.SIGKILL
		select {
		case end := <-endings:
			outcome = Outcome{ExitCode: end.ExitCode, Signal: end.Signal, Stopped: outcome.Stopped, Interrupted: end.Interrupted, Escaped: end.Escaped}
			if end.Err != "" {
				outcome.Err = errors.New(end.Err)
			}
			if !end.Lingering {
				return outcome, true
			}
			if done = nil; giveUp == nil {
				giveUp = time.After(w.command.killWait())
			}
			continue
		case <-giveUp:
			return outcome, false
		case <-done:
			done, outcome.Stopped, signal = nil, true, cmp.Or(w.command.StopWith, syscall.SIGTERM)
		case received := <-w.command.Signals:
			if signal = received.(syscall.Signal); asksToStop(signal) {
				w.command.KillWait = cmp.Or(w.command.SignalledKillWait, w.command.KillWait)
			}
		case <-kill:
			w.command.KillWait = w.command.killWait() / 2 // it has had the grace to exit in already
		}
		firstStop := !w.stopping && (outcome.Stopped || asksToStop(signal))
		if firstStop && w.command.BeforeStop != nil {
			w.command.BeforeStop(root)
		}
		send(signal)
		if signal == syscall.SIGKILL && giveUp == nil {
			w.stopping, giveUp = true, time.After(w.command.killWait())
		} else if firstStop {
			w.stopping, kill = true, time.After(w.command.grace())
		}
	}
}

// awaitOutput waits for a copy of the command's output to end. Once the command has been told to
// stop it waits only briefly, and reports false if the reader has still not taken everything.
func (w *watch) awaitOutput(copied <-chan struct{}) bool {
	for !w.stopping {
		select {
		case <-copied:
			return true
		case <-w.ctx.Done():
			w.stopping = true
		case signal := <-w.command.Signals:
			w.stopping = asksToStop(signal)
		}
	}
	select {
	case <-copied:
		return true
	case <-time.After(readerPatience):
		return false
	}
}

func asksToStop(signal os.Signal) bool { return slices.Contains(StopSignals(), signal) }
