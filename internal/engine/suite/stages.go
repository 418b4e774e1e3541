package suite

import (
	"context"

	"gpushard/internal/engine/runner"
	"gpushard/internal/result"
)

const (
	// maxOutputKept bounds the output of failures that a staged list holds for its report, since it may
	// have a million tests. Later ones keep shortOutput each.
	maxOutputKept = 128 << 20
	shortOutput   = 1 << 10
)

// Stages describe tests that have work to do off the GPU, before and after their lease.
// Whichever is prepared first gets the next GPU.
type Stages struct {
	// Prepare and Check return the attempt that ends the test, or nil to let it go on.
	// Check is given the last attempt of a job that passed.
	Prepare func(ctx context.Context, test *Test) *result.Attempt
	Check   func(ctx context.Context, test *Test, ran result.Attempt) *result.Attempt
	// Explain words the failure of an attempt for the report.
	Explain func(failed result.Attempt) string
	// Preparers is how many tests are prepared at once. Ahead bounds those, and the ones that then wait for a slot.
	Preparers, Ahead int
	Witness          *Witness
}

// prepare puts the test in line for a slot, or else ends it without one.
func (t *turn) prepare(ctx context.Context, perform Perform) {
	t.session.Progress.Place(t.test.Name, "preparing")
	if t.ending = t.options.Stages.Prepare(ctx, t.test); t.ending == nil {
		t.session.Progress.Leave(t.test.Name)
	} else {
		perform(ctx, t.test, func(runner.Job) result.Test { return t.conclude(ctx, t.notRun(t.test)) })
	}
	t.updates <- func(q *queue) { q.prepared(t.test, t.ending == nil) }
}

// check gives the test's slot to the next one, and then checks what its job left.
func (t *turn) check(ctx context.Context, ran result.Attempt) {
	t.letNextAsk()
	t.checking = true
	t.updates <- func(q *queue) {
		q.finish(t.test)
		q.checking++
	}
	t.session.Progress.Place(t.test.Name, "checking")
	t.ending = t.options.Stages.Check(ctx, t.test, ran)
}

// withStages adds the attempt of the stage that ended the test, if one did, and keeps only the output that a report needs.
func (t *turn) withStages(ctx context.Context, test result.Test) result.Test {
	if t.ending != nil {
		test.Status, test.Attempts = t.ending.Status, append(test.Attempts, *t.ending)
	}
	if test.Status.IsFailure() && ctx.Err() != nil { // the stop may be why it failed, or have cost it a retry
		test.Status, test.Attempts = result.NotRun, nil
	}
	last := test.Last().Output
	test = test.Brief()
	for i := range test.Attempts {
		attempt := &test.Attempts[i]
		if attempt.Status.IsFailure() {
			attempt.Message = t.options.Stages.Explain(*attempt)
		}
		if attempt.Status == result.Skipped && i == len(test.Attempts)-1 {
			attempt.Output = result.CutMiddle(last, shortOutput) // it may say why
		}
		if t.outputKept.Add(int64(len(attempt.Output))) > maxOutputKept {
			attempt.Output = result.CutMiddle(attempt.Output, shortOutput)
		}
	}
	return test
}
