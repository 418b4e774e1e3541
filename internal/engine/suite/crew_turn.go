package suite

import (
	"context"
	"time"

	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/result"
)

// Turn is one test on a worker of a crew.
type Turn struct {
	Test *Test
	// Next is the test that will probably follow on this worker, and nil if none will.
	Next *Test
	// WholePool says that the worker has every GPU to itself.
	WholePool bool
	// MeasureSetUp asks for a call of SetUpTook.
	MeasureSetUp bool

	member *member
	needs  config.Needs
}

// Run takes the test through the runner. It may be called again to discard the result.
func (t *Turn) Run(ctx context.Context, execute func(context.Context, runner.Attempt) runner.Verdict) result.Test {
	m, name := t.member, t.Test.Name
	r, progress := m.session.Runner, &m.session.Progress
	if m.refused != nil {
		attempts := []result.Attempt{runner.Unstarted(time.Now(), m.refused)}
		return result.Test{Name: name, Status: result.Infrastructure, Message: attempts[0].Message, Attempts: attempts}
	}
	// The runner would widen at once, and stop every other worker for each such test.
	t.needs.NoWiden = t.needs.NoWiden || !t.WholePool
	test := r.Run(ctx, runner.Job{
		Name: name, Env: m.Env, Needs: t.needs, Usual: t.Test.usual, Quiet: true,
		Seat: m.seat, Groups: []workaround.Group{t.Test.Workarounds}, Earlier: t.Test.narrow,
		Execute: func(ctx context.Context, attempt runner.Attempt) runner.Verdict {
			progress.Place(name, attempt.Place())
			defer progress.Place(name, waitingPlace)
			return execute(ctx, attempt)
		},
	})
	m.warm = m.warm && len(test.Attempts) == len(t.Test.narrow)+1
	return test
}

// SetUpTook says how long the worker needed for the set-up that the test's family shares.
func (t *Turn) SetUpTook(took time.Duration) {
	m := t.member
	m.locked(func() { m.queue.setUp, m.queue.measured, m.queue.started = took, time.Now(), 1 })
}

// Widen sets the result aside, and has the test run with the whole pool once the narrow workers are done.
// The need is remembered unless the result has no attempts. With inPlace, on a pool of one GPU,
// the last of those workers may run it once it is alone there.
func (t *Turn) Widen(test result.Test, why string, inPlace bool) {
	m := t.member
	t.Test.inPlace = inPlace
	m.session.Progress.Leave(t.Test.Name)
	if t.Test.narrow = test.WithoutDetail().Attempts; len(t.Test.narrow) > 0 {
		last := &t.Test.narrow[len(t.Test.narrow)-1]
		last.Status, last.Cause, last.TooNarrow, last.Message = result.Skipped, "", true, "with part of the pool, "+why
	}
	needs := t.Test.Needs
	needs.Count, needs.Memory = config.CountAll, 0
	m.locked(func() {
		m.add(m.kindFor(needs, t.Test.Workarounds), t.Test)
		m.hire()
	})
}

// Record ends the turn, and returns the test as it was recorded.
func (t *Turn) Record(test result.Test) result.Test {
	m := t.member
	if test.Status == result.Skipped { // the whole pool was no help, so it is no need to remember
		test.Attempts = test.Attempts[len(t.Test.narrow):]
	}
	test = m.suite.record(m.ctx, m.stop, test)
	m.session.Progress.Done(t.Test.Name, test.Status.IsFailure())
	return test
}
