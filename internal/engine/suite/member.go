package suite

import (
	"context"
	"time"

	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/result"
)

// idleCheck is how often a worker with nothing that it may take looks again.
const idleCheck = 20 * time.Millisecond

// member is one worker of a crew. The crew's lock guards kind's counts and queue.
type member struct {
	*Crew
	kind     *kind
	number   int
	resident Resident
	seat     *runner.Seat
	// queue is that of the family whose set-up the worker has.
	queue *familyQueue
	// warm says that the seat is the one that the kind needs, which a retry may change.
	warm bool
	// refused is why the worker has no lease, when no other worker has one either.
	refused error
}

func (m *member) work() {
	defer m.leave()
	r := m.session.Runner
	for m.ctx.Err() == nil && m.warmUp() {
		turn, more := m.take()
		if turn != nil {
			m.resident.Perform(m.ctx, turn)
			more = m.finishTurn()
		} else if more {
			time.Sleep(idleCheck)
		}
		if !more {
			return
		}
		state := runner.Idle
		if m.queue != nil && m.queue.together {
			state = runner.MidGroup
		} else if turn != nil {
			state = runner.Busy
		}
		if r.Yield(m.ctx, m.seat, state) || turn != nil && !m.resident.Up() {
			m.warm = false
			m.locked(func() {
				if state != runner.MidGroup {
					m.join(nil)
				}
			})
		}
	}
}

func (m *member) locked(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

// warmUp gets the worker its lease and starts it before it takes a test, so that no test waits
// behind a start while other workers are free. It reports whether the worker should go on.
func (m *member) warmUp() (proceed bool) {
	if m.warm || m.refused != nil {
		return true
	}
	job := runner.Job{Name: "the test", Env: m.Env, Seat: m.seat, Groups: []workaround.Group{m.kind.group}, Quiet: true}
	var wanted context.Context
	m.locked(func() { wanted, job.Needs = m.kind.wanted, m.kind.needs })
	progress := &m.session.Progress
	job.Waiting = func() { progress.Place(m.Name, waitingPlace) }
	err := m.session.Runner.Warm(wanted, job)
	progress.Forget(m.Name)
	if m.warm = err == nil; m.warm || wanted.Err() != nil {
		return m.warm
	}
	m.locked(func() {
		// The last worker stays, to fail the tests with the reason.
		if m.kind.full, m.kind.refusals = true, m.kind.refusals+1; m.kind.refusals >= m.kind.workers {
			m.refused = err
		}
	})
	return m.refused != nil
}

// choose returns the queue that the worker should take from next, or nil if it must wait.
func (m *member) choose() *familyQueue {
	first := m.kind.first(func(q *familyQueue) bool { return q == m.queue || q.admits() })
	if own := m.queue; own != nil && len(own.tests) > 0 && own.keeps(first.tests[0]) {
		return own
	}
	return first
}

// take returns the worker's next turn if it has one now, and whether its kind has tests left.
func (m *member) take() (turn *Turn, more bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	q := m.choose()
	if q == nil {
		return nil, m.suite == nil || len(m.kind.queues) > 0
	}
	m.join(q)
	turn = &Turn{member: m, Test: m.kind.pop(q), WholePool: m.kind.wholePool, MeasureSetUp: q.measured.IsZero() && !q.single}
	turn.needs = m.kind.leaseFor(turn.Test.Needs)
	q.started++
	m.kind.busy++
	if !m.kind.announced {
		m.kind.announced = true
		m.session.Runner.Announce(turn.Test.Name, m.kind.group)
	}
	if next := m.choose(); next != nil {
		turn.Next = next.tests[0]
	} else if len(m.kind.queues) > 0 {
		turn.Next = m.kind.queues[0].tests[0]
	}
	return turn, true
}

func (m *member) join(q *familyQueue) {
	if m.queue != nil {
		m.queue.members--
	}
	if m.queue = q; q != nil {
		q.members++
	}
}

func (m *member) finishTurn() (more bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.kind.busy--; len(m.queue.tests) == 0 {
		m.join(nil)
	}
	return len(m.kind.queues) > 0
}

func (m *member) leave() {
	m.locked(func() { m.join(nil) })
	m.seat.Vacate()
	m.locked(func() {
		m.count(m, -1)
		if !m.warm && m.kind.refusals > 0 {
			m.kind.refusals--
		}
		m.hire()
	})
}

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
// The need is remembered unless the result has no attempts.
func (t *Turn) Widen(test result.Test, why string) {
	m := t.member
	m.session.Progress.Forget(t.Test.Name)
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
