package suite

import (
	"context"
	"slices"
	"time"

	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/workaround"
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
		if !more && (turn == nil || !m.growToWholePool()) {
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
	progress.Leave(m.Name)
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
	m.session.Runner.Vacate(m.seat)
	m.locked(func() {
		m.count(m, -1)
		if !m.warm && m.kind.refusals > 0 {
			m.kind.refusals--
		}
		m.hire()
	})
}

// growToWholePool keeps the last worker on a pool of one GPU for the tests that were set aside, which
// saves a start at the very end of the run. It reports whether the worker now has the whole pool.
func (m *member) growToWholePool() bool {
	if len(m.session.Runner.Pool().Devices) != 1 || m.kind.wholePool || !m.warm || !m.resident.Up() {
		return false
	}
	var wide *kind
	for alone := false; !alone; {
		m.locked(func() { wide, alone = m.successor(), m.onGPU == 1 })
		if wide == nil || m.ctx.Err() != nil {
			return false
		} else if !alone {
			time.Sleep(idleCheck)
		}
	}
	if !m.session.Runner.TakeRest(m.ctx, m.seat) {
		return false
	}
	m.locked(func() {
		m.count(m, -1)
		m.kind = wide
		m.count(m, 1)
	})
	return true
}

// successor returns the kind that the worker could grow into once the others have left, or nil.
func (m *member) successor() *kind {
	if m.kind.busy > 0 || m.kind.workers < m.onGPU || m.kind.heir != nil && m.kind.heir != m {
		return nil
	}
	needsFresh := func(q *familyQueue) bool {
		return slices.ContainsFunc(q.tests, func(t *Test) bool { return !t.inPlace })
	}
	for _, k := range m.kinds {
		if k.wholePool && len(k.queues) > 0 && slices.Equal(k.group.Names(), m.kind.group.Names()) && !slices.ContainsFunc(k.queues, needsFresh) {
			m.kind.heir = m
			return k
		}
	}
	return nil
}
