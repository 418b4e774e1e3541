package suite

import (
	"cmp"
	"context"
	"fmt"

	"gpushard/internal/engine/runner"
	"gpushard/internal/result"
)

const waitingPlace = "waiting for a GPU"

// turn takes one test from the queue to the record.
type turn struct {
	*Suite
	test    *Test
	updates chan<- func(*queue)
	stop    context.CancelCauseFunc
	// Tests that started together would get their GPUs in any order. So each asks for its lease only
	// after mayAsk closes, and calls letNextAsk once it has joined the lease queue.
	mayAsk     <-chan struct{}
	letNextAsk func()
	waiting    bool
	// These are for Stages. ending is the attempt of the stage that ended the test, if one did.
	ending   *result.Attempt
	checking bool
}

func (t *turn) take(ctx context.Context, perform Perform) {
	perform(ctx, t.test, func(job runner.Job) result.Test { return t.run(ctx, job) })
	t.letNextAsk()
	if t.checking {
		t.updates <- func(q *queue) { q.checking-- }
	} else {
		t.updates <- func(q *queue) { q.finish(t.test) }
	}
}

func (t *turn) run(ctx context.Context, job runner.Job) result.Test {
	name, progress, execute := t.test.Name, &t.session.Progress, job.Execute
	if t.mayAsk != nil {
		progress.Place(name, waitingPlace)
		<-t.mayAsk
	}
	job.Waiting = func() { t.setWaiting(true) }
	job.Execute = func(ctx context.Context, attempt runner.Attempt) runner.Verdict {
		t.setWaiting(false)
		defer progress.Place(name, waitingPlace)
		return execute(ctx, attempt)
	}
	test := t.runJob(ctx, t.test, job)
	t.setWaiting(false)
	t.test.usedGPU = test.UsedGPU()
	if t.options.Stages != nil && (test.Status == result.Passed || test.Status == result.Flaky) {
		t.check(ctx, test.Last())
	}
	return t.conclude(ctx, test)
}

func (t *turn) conclude(ctx context.Context, test result.Test) result.Test {
	if test.Name, test.Extra = t.test.Name, t.test.Extra; t.options.Stages != nil {
		test = t.withStages(ctx, test)
	}
	test = t.record(ctx, t.stop, test)
	t.session.Progress.Done(test.Name, test.Status.IsFailure())
	return test
}

// runJob gives a job its test's needs, and shows where it runs.
func (s *Suite) runJob(ctx context.Context, test *Test, job runner.Job) result.Test {
	progress, execute := &s.session.Progress, job.Execute
	progress.Place(test.Name, waitingPlace)
	job.Name, job.Needs, job.Usual, job.Quiet = cmp.Or(job.Name, test.Name), test.Needs, test.usual, true
	job.Execute = func(ctx context.Context, attempt runner.Attempt) runner.Verdict {
		progress.Place(test.Name, attempt.Place())
		return execute(ctx, attempt)
	}
	ran := s.session.Runner.Run(ctx, job)
	if ran.Status == result.TimedOut {
		s.session.Record.NoteTimeout()
	}
	return ran
}

// setWaiting tells the queue whether the test is waiting for a lease, and so leaves its core free.
// Either way it has joined the lease queue, so the next test can ask without overtaking it.
func (t *turn) setWaiting(waiting bool) {
	t.letNextAsk()
	if waiting == t.waiting {
		return
	}
	change := -1
	if t.waiting = waiting; waiting {
		change = 1
	}
	t.updates <- func(q *queue) { q.blocked += change }
}

// record applies the limit on failures, and adds the test to the session's record.
func (s *Suite) record(ctx context.Context, stop context.CancelCauseFunc, test result.Test) result.Test {
	s.mu.Lock()
	defer s.mu.Unlock()
	if limit := s.options.MaxFailures; limit > 0 && test.Status.IsFailure() {
		if s.failures++; s.failures == limit {
			stop(ErrMaxFailures)
		} else if s.failures > limit { // as in lit and pytest, the run has as many failures as the limit says
			test.Status = result.NotRun
			for i := range test.Attempts {
				test.Attempts[i].Status, test.Attempts[i].Cause, test.Attempts[i].FrameworkXML = result.NotRun, "", nil
			}
		}
	}
	if test.Status == result.NotRun {
		s.cutShort, test.Message = true, fmt.Sprintf("the run was stopped (%v)", context.Cause(ctx))
	}
	if s.options.Stages != nil && test.Status != result.NotRun {
		s.options.Stages.Witness.hold(test)
	} else {
		s.session.Record.Add(test.WithoutDetail())
	}
	return test
}
