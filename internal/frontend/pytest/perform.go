package pytest

import (
	"context"
	"fmt"
	"slices"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/suite"
	"gpushard/internal/engine/worker"
	"gpushard/internal/result"
)

// Perform runs an item until its result is one that a plain run would give, and has the controller display it.
func (r *resident) Perform(ctx context.Context, turn *suite.Turn) {
	run := func() (result.Test, *execution) {
		test := turn.Run(ctx, func(ctx context.Context, attempt runner.Attempt) runner.Verdict { return r.execute(ctx, turn, attempt) })
		if e, ran := test.Deciding().Detail.(*execution); ran {
			return test, e
		}
		return test, &execution{}
	}
	test, e := run()
	if earlier := e.suspect; earlier != nil && ctx.Err() == nil {
		fault := test.Deciding().Message
		r.Console.Printf("%.200s: %s; running it again in a new worker, since an earlier item may be the cause", console.Printable(test.Name), fault)
		if test, e = run(); !test.Status.IsFailure() && test.Status != result.NotRun && !earlier.failed {
			// A plain run fails here, so some item must.
			r.failLate(earlier.last, fmt.Sprintf("this item, or one before it in the same worker, left a GPU fault behind\n\n"+
				"The next item failed with it, and passed in a new worker:\n%s: %s", test.Name, fault))
		}
	}
	if why := r.whyTooNarrow(turn, test, e); why != "" && test.Status != result.NotRun {
		if e.unstarted { // which says nothing about what this item needs
			r.warnOfStart.Do(func() {
				r.Console.Warnf("with part of the pool, %s, so its items get the whole pool; it printed:\n%s",
					test.Deciding().Message, result.CutMiddle(test.Deciding().Output, maxPassOutput))
			})
			test.Attempts = nil
		}
		// An item that asks for memory gets a worker that holds none.
		turn.Widen(test, why, !e.Missing && len(test.Shortfalls()) == 0)
		return
	}
	r.display(turn.Test.Index, turn.Record(test), e)
	if e.Exit != nil || e.ShouldStop+e.ShouldFail != "" {
		r.stop(errPytestStopped)
	}
}

// whyTooNarrow returns what suggests that the item was not tested for want of GPUs or memory, or "".
// It trusts no reason, since a suite words them as it likes.
func (r *resident) whyTooNarrow(turn *suite.Turn, test result.Test, e *execution) string {
	attempt, needs := test.Deciding(), turn.Test.Needs
	hadAll := turn.WholePool || attempt.Share == 1 && len(attempt.GPUs) == len(r.Runner.Pool().Devices)
	switch {
	case hadAll || r.NoPool != nil || e.Exit != nil:
	case e.Missing:
		return "the worker did not collect it"
	case test.Status.IsFailure() || needs.NoWiden || needs.Count == 0:
	case len(e.Skips) > 0:
		return fmt.Sprintf("it skipped (%s)", e.Skips[0])
	case len(e.Xfails) > 0 && !r.items[turn.Test.Index].Xfail:
		return fmt.Sprintf("it excused itself (%s)", e.Xfails[0])
	}
	return ""
}

// display sends the worker's reports, or else what the controller needs to make its own.
func (r *resident) display(index int, test result.Test, e *execution) {
	if test.Status == result.NotRun {
		return
	}
	attempt := test.Deciding()
	body := map[string]any{
		"item": index, "status": test.Status, "message": attempt.Message, "seconds": attempt.Duration().Seconds(),
		"exit": e.Exit, "should_stop": e.ShouldStop, "should_fail": e.ShouldFail,
	}
	events, out, errOut := e.events, e.out, e.errOut
	if len(events) == 0 || test.Status.IsFailure() != e.Status.IsFailure() {
		events, out, errOut = nil, []byte(result.CutMiddle(string(slices.Concat(e.text, out, errOut)), maxOutput)), nil
	}
	_ = r.channel.Send("result", body, events, out, errOut) // if the controller has gone, its conversation says so
}

func (r *resident) teardownFailed(m worker.Message) {
	var failure struct{ Text string }
	_ = m.Decode(&failure) // it is a failure even with no text
	r.failLate(r.last, failure.Text)
}

// failLate reports an error in the teardown of an item whose own verdict has been given.
func (r *resident) failLate(index int, text string) {
	r.recordStrayFailure(r.names[index]+" (teardown)", text)
	_ = r.channel.Send("late-error", map[string]any{"item": index, "text": text}) // it is in the record in any case
}
