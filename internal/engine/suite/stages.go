package suite

import (
	"context"
	"sync"
	"sync/atomic"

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
type Stages struct {
	// Prepare and Check return the attempt that ends the test, or nil to let it go on.
	// Check is given the last attempt of a job that passed.
	Prepare func(ctx context.Context, test *Test) *result.Attempt
	Job     func(test *Test) runner.Job
	Check   func(ctx context.Context, test *Test, ran result.Attempt) *result.Attempt
	// Explain words the failure of an attempt for the report.
	Explain func(failed result.Attempt) string
	// Finish is given each test as it was recorded, perhaps from several goroutines at once.
	Finish func(test *Test, recorded result.Test)

	// Preparers and Runners are how many tests are in those stages at once.
	// Ahead bounds the tests that are being prepared or wait for a runner.
	Preparers, Runners, Ahead int
}

// staged is a test on its way through the stages.
type staged struct {
	*Test
	record result.Test
}

// RunInStages is Run for tests with stages. Whichever is ready first gets the next GPU.
func (s *Suite) RunInStages(ctx context.Context, stages Stages) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer s.session.Begin(len(s.tests), s.options.Draw)()
	progress, ahead := &s.session.Progress, min(stages.Ahead, len(s.tests)+1)
	progress.Estimate()
	var outputKept atomic.Int64
	finish := func(t staged, ending *result.Attempt) {
		recorded := s.record(ctx, stop, t.conclude(ctx, ending, stages.Explain, &outputKept))
		progress.Done(t.Name, recorded.Status.IsFailure())
		stages.Finish(t.Test, recorded)
	}

	toPrepare, toRun, toCheck := make(chan staged), make(chan staged, ahead), make(chan staged)
	lead := make(chan struct{}, ahead)
	go func() {
		defer close(toPrepare)
		for _, test := range s.tests {
			lead <- struct{}{}
			toPrepare <- staged{test, result.Test{Status: result.NotRun, Simulated: s.session.Runner.Pool().Host.Simulated}}
		}
	}()
	go func() {
		defer close(toRun)
		work(min(stages.Preparers, len(s.tests)), toPrepare, func(t staged) {
			var ending *result.Attempt
			if ctx.Err() == nil {
				progress.Place(t.Name, "preparing")
				if ending = stages.Prepare(ctx, t.Test); ending == nil {
					progress.Leave(t.Name)
					toRun <- t
					return
				}
			}
			finish(t, ending)
			<-lead
		})
	}()
	go func() {
		defer close(toCheck)
		work(stages.Runners, toRun, func(t staged) {
			if <-lead; ctx.Err() == nil {
				t.record = s.runJob(ctx, t.Test, stages.Job(t.Test))
			}
			if t.record.Status == result.Passed || t.record.Status == result.Flaky {
				toCheck <- t
			} else {
				finish(t, nil)
			}
		})
	}()
	// As many may wait to be checked as can run, so that slow checks hold the runs back.
	work(stages.Runners, toCheck, func(t staged) {
		progress.Place(t.Name, "checking")
		finish(t, stages.Check(ctx, t.Test, t.record.Last()))
	})
	return s.stopCause(ctx)
}

// conclude returns the test's record, given the attempt of the stage that ended it early, if one did.
func (t staged) conclude(ctx context.Context, ending *result.Attempt, explain func(result.Attempt) string, outputKept *atomic.Int64) result.Test {
	test := t.record
	if test.Name, test.Extra = t.Name, t.Extra; ending != nil {
		test.Status, test.Attempts = ending.Status, append(test.Attempts, *ending)
	}
	if test.Status.IsFailure() && ctx.Err() != nil { // the stop may be why it failed, or have cost it a retry
		test.Status, test.Attempts = result.NotRun, nil
	}
	last := test.Last().Output
	test = test.Brief()
	for i := range test.Attempts {
		attempt := &test.Attempts[i]
		if explain != nil && attempt.Status.IsFailure() {
			attempt.Message = explain(*attempt)
		}
		if attempt.Status == result.Skipped && i == len(test.Attempts)-1 {
			attempt.Output = result.CutMiddle(last, shortOutput) // it may say why
		}
		if outputKept.Add(int64(len(attempt.Output))) > maxOutputKept {
			attempt.Output = result.CutMiddle(attempt.Output, shortOutput)
		}
	}
	return test
}

// work takes everything from in, count at a time.
func work(count int, in <-chan staged, do func(staged)) {
	var group sync.WaitGroup
	for range max(count, 1) {
		group.Go(func() {
			for test := range in {
				do(test)
			}
		})
	}
	group.Wait()
}
