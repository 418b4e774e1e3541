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

// ending is how a run of an item ended, as the runner and as the worker saw it.
type ending struct {
	test result.Test
	*execution
}

// Perform runs an item until its result is one that a plain run would give, and has the controller display it.
func (r *resident) Perform(ctx context.Context, turn *suite.Turn) {
	index, g, failedBefore := turn.Test.Index, r.groups[turn.Test.Index], r.failed
	var end ending
	if g != nil && g.narrow[index].execution != nil {
		end = r.runInGroup(ctx, turn, g)
	} else {
		end = r.run(ctx, turn)
	}
	if why := r.whyTooNarrow(turn, end); why != "" && end.test.Status != result.NotRun {
		r.failed = r.failed && failedBefore // a failure that is set aside may not stand
		if end.Exit != nil {                // pytest left the item's fixtures up, and cannot run another
			r.left = r.Stop()
		}
		r.setAside(turn, end, why)
		return
	}
	test := turn.Record(end.test)
	if g != nil {
		g.ended[index] = test.Status
	}
	r.display(index, test, end.execution)
	if end.Exit != nil || end.ShouldStop+end.ShouldFail != "" {
		r.stop(errPytestStopped)
	}
}

// run runs the item, and once more if its failure may be the poison of an earlier one.
func (r *resident) run(ctx context.Context, turn *suite.Turn) ending {
	once := func() ending {
		test := turn.Run(ctx, func(ctx context.Context, attempt runner.Attempt) runner.Verdict { return r.execute(ctx, turn, attempt) })
		if e, ran := test.Deciding().Detail.(*execution); ran {
			return ending{test, e}
		}
		return ending{test, &execution{}}
	}
	end := once()
	if earlier := end.suspect; earlier != nil && ctx.Err() == nil {
		name, fault := end.test.Name, end.test.Deciding().Message
		r.Console.Printf("%.200s: %s; running it again in a new worker, since an earlier item may be the cause", console.Printable(name), fault)
		if end = once(); !end.test.Status.IsFailure() && end.test.Status != result.NotRun && !earlier.failed {
			// A plain run fails here, so some item must.
			r.failLate(earlier.last, fmt.Sprintf("this item, or one before it in the same worker, left a GPU fault behind\n\n"+
				"The next item failed with it, and passed in a new worker:\n%s: %s", name, fault))
		}
	}
	return end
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
	if len(events) == 0 || test.Status.IsFailure() != e.verdict.Status.IsFailure() {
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
