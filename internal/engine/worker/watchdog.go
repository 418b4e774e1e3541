package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"gpushard/internal/host/proc"
)

const (
	// stopPatience is how long a worker whose test was killed has to send what that test printed.
	stopPatience = 700 * time.Millisecond
	// exitPatience is how long killed processes have to go before their worker is given up with them.
	exitPatience = time.Second
	// timerSlack lets the tool's own timeout act before ours.
	timerSlack = time.Second
	// outputChecks is for how many seconds a background process may keep a finished command's output open.
	outputChecks = 3
)

// Reply is a worker's answer to RunTest. Its Kind is empty if there was none.
type Reply struct {
	Message
	// Note says what the watchdog saw or did, for the test's output.
	Note string
}

// RunTest sends a worker that Fork made a "run" message with the lease's file, and watches over the test
// until the worker answers, dies or runs out of time. Nothing that the test started is left when it
// returns, unless the outcome says so. The outcome is zero for a test that ran to its end.
//
// Until it answers, the worker may send "timer" with the seconds that the test has from then on,
// and "kill" to have the test's processes killed when that time is up.
func (w *Worker) RunTest(ctx context.Context, request any, lease *os.File) (reply Reply, outcome proc.Outcome) {
	w.fork.Hold(lease)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := w.Send(ctx, "run", request, lease)
	if err == nil {
		reply, err = w.watch(ctx, func() { cancel(context.DeadlineExceeded) })
	}
	switch {
	case err == nil && w.fork.KillOthers(exitPatience):
	case err == nil:
		end := w.Stop()
		outcome.Escaped, outcome.Unkillable = end.Escaped, end.Unkillable
	case ctx.Err() != nil:
		timedOut := errors.Is(ctx.Err(), context.DeadlineExceeded) || errors.Is(context.Cause(ctx), context.DeadlineExceeded)
		if timedOut && reply.Note == "" {
			reply.Note = w.Describe()
		}
		reply.Message = w.lastWords()
		outcome = w.Stop()
		outcome.Stopped = true
	default:
		exiting, cancel := context.WithTimeout(ctx, exitPatience)
		defer cancel()
		outcome = w.Wait(exiting)
		outcome.ExitCode = max(outcome.ExitCode, 1)
		reply.Note = fmt.Sprintf("the worker was lost while it ran this test (%v)", err)
	}
	return reply, outcome
}

func (w *Worker) watch(ctx context.Context, expire func()) (reply Reply, err error) {
	timer := time.AfterFunc(time.Hour, expire)
	timer.Stop()
	defer timer.Stop()
	checks := time.NewTicker(time.Second)
	defer checks.Stop()
	heldFor, described := map[int]int{}, false
	for {
		select {
		case <-ctx.Done():
			return reply, ctx.Err()
		case <-checks.C:
			// The tool reads a command's output to its end, and would wait for ever.
			for _, pid := range w.fork.OutputHolders() {
				if heldFor[pid]++; heldFor[pid] >= outputChecks {
					_ = syscall.Kill(pid, syscall.SIGKILL)
					reply.Note = "killed a background process that kept a finished command's output open"
				}
			}
		case m, ok := <-w.messages:
			var seconds float64
			switch {
			case !ok:
				return reply, w.readErr
			case m.Kind == "timer" && m.Decode(&seconds) == nil:
				timer.Reset(time.Duration(seconds*float64(time.Second)) + timerSlack)
			case m.Kind == "kill":
				if !described {
					// Describing can take longer than the slack.
					running := timer.Stop()
					if described, reply.Note = true, w.Describe(); running {
						timer.Reset(timerSlack)
					}
				}
				w.fork.KillOthers(exitPatience)
			default:
				reply.Message = m
				return reply, nil
			}
		}
	}
}

// lastWords kills the test's processes, and any that it goes on to start, until the worker answers.
func (w *Worker) lastWords() Message {
	const round = 50 * time.Millisecond
	for deadline := time.Now().Add(stopPatience); time.Now().Before(deadline); {
		w.fork.KillOthers(round)
		select {
		case m := <-w.messages:
			if m.Kind != "timer" && m.Kind != "kill" {
				return m
			}
		case <-time.After(round):
		}
	}
	return Message{}
}
