package pytest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/suite"
	"gpushard/internal/engine/worker"
	"gpushard/internal/host/proc"
	"gpushard/internal/host/usage"
	"gpushard/internal/result"
)

const (
	// stackPatience is how long a worker that is out of time has to print its stacks and exit.
	stackPatience = 4 * time.Second
	// handlerPatience matches _HANDLER_SECONDS in gpushard_hooks/pytest/faults.py.
	handlerPatience = 3 * time.Second
	// maxPassOutput is how much of a pass's output the record keeps, since a suite can have 100,000 items.
	maxPassOutput = 4 << 10
)

// execution is one attempt at an item. Its exported fields are the worker's "done" message.
type execution struct {
	Status  result.Status
	Message string
	// Skips and Xfails are the reasons of each, subtests included.
	Skips, Xfails []string
	// Missing says that the worker has no such item as the controller collected.
	Missing bool
	// Poison is the fault that a check of the GPU context found after the item.
	Poison         string
	ContextIsSound bool `json:"context_is_sound"`
	// Exit, ShouldStop and ShouldFail are how an item or a plugin asked to end the run.
	Exit       map[string]any
	ShouldStop string `json:"should_stop"`
	ShouldFail string `json:"should_fail"`

	verdict runner.Verdict
	// events is a pickle of the item's reports, and empty if the worker did not get to its end.
	events []byte
	// text is the failure and the captured output, and out and errOut what was not captured.
	text, out, errOut []byte
	// unstarted says that there was no worker to run it.
	unstarted bool
	// suspect is set for a GPU fault that may be the doing of an earlier item.
	suspect *history
}

// execute runs one attempt in the worker, and retires a worker that must not run another.
func (r *resident) execute(ctx context.Context, turn *suite.Turn, attempt runner.Attempt) runner.Verdict {
	e, before := r.startFailure, r.history
	if r.process != nil {
		attempt.Follow(r.process.Root(), usage.Worker)
		e = r.runItem(ctx, turn, attempt.Env.Get(runner.HeldLocksVariable))
	}
	output := slices.Concat(e.text, e.out, e.errOut)
	v := e.verdict
	if e.Status.IsFailure() || e.events == nil && !e.Missing {
		poisons, byCode := r.Runner.Poisons(output)
		if r.failed, r.poisoned = true, r.poisoned || poisons; byCode && before.ran > 0 && !before.contextWasSound {
			e.suspect, v.Final = &before, true
		}
	} else if !e.Missing {
		output = []byte(result.CutMiddle(string(output), maxPassOutput))
	}
	if e.Poison != "" {
		if r.poisoned = true; !e.Status.IsFailure() {
			r.failLate(turn.Test.Index, "this item left its process unable to use the GPU\n\n"+e.Poison)
		}
	}
	if r.poisoned && r.process != nil {
		left := r.Stop()
		v.Escaped, v.Unkillable = left.Escaped, left.Unkillable
	}
	_, _ = attempt.Output.Write(output)
	v.Skips, v.Detail = e.Skips, &e
	return v
}

func (r *resident) runItem(ctx context.Context, turn *suite.Turn, locks string) (e execution) {
	index, it := turn.Test.Index, r.items[turn.Test.Index]
	request := map[string]any{
		"item": index, "next": -1, "xfail": it.Xfail, "skipped": it.Skipped != "", "timeout": turn.Test.Needs.Timeout.Seconds(), "locks": locks,
	}
	if turn.Next != nil {
		request["next"] = turn.Next.Index
	}
	if turn.MeasureSetUp {
		request["fixtures"] = it.Fixtures
	}
	if !r.hasIDs {
		r.hasIDs, request["ids"] = true, r.nodeIDs
	}
	limited, expire := context.WithCancelCause(ctx)
	defer expire(nil)
	// pytest-timeout's own limit ends at due. Its signal cannot end a hang in the driver.
	var due time.Time
	backstop := time.AfterFunc(time.Hour, func() { expire(runner.ErrOutOfTime) })
	backstop.Stop()
	defer backstop.Stop()

	var soFar []byte
	for err := r.process.Send(limited, "run", request); err == nil; {
		var m worker.Message
		var note struct{ Seconds float64 }
		switch m, err = r.process.Receive(limited); {
		case m.Kind == "done" && len(m.Blobs) == 2 && m.Decode(&e) == nil:
			return r.finished(index, e, m.Blobs[0], m.Blobs[1])
		case m.Kind == "so-far" && len(m.Blobs) == 1:
			soFar = m.Blobs[0]
		case m.Kind == "teardown-failed":
			r.teardownFailed(m)
		case m.Kind == "set-up" && m.Decode(&note) == nil:
			turn.SetUpTook(seconds(note.Seconds))
		case m.Kind == "limit" && m.Decode(&note) == nil:
			backstop.Stop()
			if due = (time.Time{}); note.Seconds > 0 {
				due = time.Now().Add(seconds(note.Seconds) * 9 / 10) // its clock started before this message was read
				backstop.Reset(seconds(note.Seconds) + handlerPatience)
			}
		}
	}
	if !due.IsZero() && time.Now().After(due) {
		expire(runner.ErrOutOfTime)
	}
	r.ran, r.last = r.ran+1, index
	return r.lost(limited, soFar, "in this item")
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

func (r *resident) finished(index int, e execution, events, text []byte) execution {
	e.text = text
	if e.Missing {
		e.verdict = runner.Verdict{Status: result.Failed, Final: true, Message: "a worker with the whole pool did not collect this item; " +
			"its ID or its parameters must be the same in every process"}
		return e
	}
	r.ran, r.last, r.contextWasSound = r.ran+1, index, e.ContextIsSound
	e.events, e.verdict = events, runner.Verdict{Status: e.Status, Message: e.Message}
	e.verdict.FailedAsExpected = r.items[index].Xfail && len(e.Xfails) > 0
	e.out, e.errOut = r.logs.take()
	if e.Exit != nil && !e.Status.IsFailure() {
		e.verdict.Status, e.verdict.Message = result.Skipped, fmt.Sprintf("the item ended the run: %v", e.Exit["reason"])
		if e.Exit["code"] != 0.0 { // or a rerun would leave out the item that failed the run
			e.verdict.Status, e.verdict.Final = result.Failed, true
		}
	}
	return e
}

// lost ends a worker that has died, run out of time or been called off, and gathers what it printed.
func (r *resident) lost(ctx context.Context, soFar []byte, when string) (e execution) {
	cause, description := context.Cause(ctx), ""
	hung := errors.Is(cause, errStuck) || errors.Is(cause, runner.ErrOutOfTime)
	if hung {
		description = r.process.Describe() // first, so that it uses none of the worker's time to answer
	}
	patience, cancel := context.WithTimeout(context.Background(), stackPatience)
	defer cancel()
	switch {
	case hung:
		r.process.Signal(syscall.SIGUSR2) // it prints its Python stacks and dies
	case cause != nil && r.ran == 0:
		cancel()
	case cause != nil:
		// As at Ctrl-C, the item is interrupted and its fixtures are torn down.
		r.process.Signal(syscall.SIGINT)
		patience, cancel = context.WithTimeout(context.Background(), leavingPatience)
		defer cancel()
		_ = r.process.Send(patience, "quit", nil) // it is killed if it does not
		go r.discardMessages(patience, r.process)
	}
	outcome := r.process.Wait(patience)
	e.out, e.errOut = r.logs.take()
	e.text, e.errOut = slices.Concat(soFar, r.logs.captured()), append(e.errOut, description...)
	r.kill()
	e.verdict = runner.Verdict{Outcome: outcome, Message: fmt.Sprintf("the worker %s %s", describeEnd(ctx, outcome), when)}
	e.verdict.ExitCode, e.verdict.Stopped = max(outcome.ExitCode, 1), cause != nil
	return e
}

func (*resident) discardMessages(ctx context.Context, process *worker.Worker) {
	for _, err := process.Receive(ctx); err == nil; _, err = process.Receive(ctx) {
		continue
	}
}

func describeEnd(ctx context.Context, outcome proc.Outcome) string {
	switch {
	case errors.Is(context.Cause(ctx), errStuck):
		return "hung"
	case outcome.Signal != 0:
		return fmt.Sprintf("crashed with signal %d (%s)", outcome.Signal, unix.SignalName(outcome.Signal))
	}
	return fmt.Sprintf("exited with code %d", outcome.ExitCode)
}
