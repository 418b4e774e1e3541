package suite

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"gpushard/internal/engine/runner"
	"gpushard/internal/result"
)

// Guided runs a suite whose tool starts the tests itself, because it knows constraints that the
// suite does not. The tool is given the order and the width, and asks for each test when it is due.
// It may ask for one again, as a tool that repeats its tests does.
type Guided struct {
	*Suite
	end func()
	// room is signalled when the queue's counts change. Its lock guards them, and ran.
	room *sync.Cond
	ran  map[*Test]result.Test
}

// Order returns the tests, the first to start first. Seconds is infinite for one that nobody has timed.
func (s *Suite) Order() []*Test { return s.tests }

// Guide begins the run. Call Record for every test, and then End.
func (s *Suite) Guide() *Guided {
	end := s.session.Begin(len(s.tests), s.options.Draw)
	return &Guided{Suite: s, end: end, room: sync.NewCond(&sync.Mutex{}), ran: map[*Test]result.Test{}}
}

// Run waits until the queue has room for a test, and runs it. The result holds its earlier attempts too.
func (g *Guided) Run(ctx context.Context, test *Test, job runner.Job) result.Test {
	progress := &g.session.Progress
	progress.Place(test.Name, waitingPlace)
	g.room.L.Lock()
	for !g.hasRoom(test) { // each test under way ends with its context, so this wait does too
		g.room.Wait()
	}
	g.queue.count(test, 1)
	earlier, repeated := g.ran[test]
	g.room.L.Unlock()

	job.Earlier = earlier.Attempts
	ran := g.runJob(ctx, test, job)
	ran.Name, ran.Extra = test.Name, test.Extra
	if repeated {
		progress.Leave(test.Name)
	} else {
		progress.Done(test.Name, ran.Status.IsFailure())
	}

	g.room.L.Lock()
	defer g.room.L.Unlock()
	if test.usedGPU = ran.UsedGPU(); repeated {
		g.queue.count(test, -1)
	} else {
		g.queue.finish(test)
	}
	g.ran[test] = ran.WithoutDetail()
	g.room.Broadcast()
	return ran
}

// hasRoom keeps no core for GPU tests that the tool has yet to ask for. A test that waited for one
// would hold the place in the tool that such a test needs.
func (g *Guided) hasRoom(test *Test) bool {
	g.queue.blocked = min(g.queue.slots, g.queue.gpuTestsLeft) - g.queue.onGPU
	return g.queue.hasRoom(test)
}

// Result returns how a test has ended so far, and whether the tool has asked for it at all.
func (g *Guided) Result(test *Test) (ran result.Test, asked bool) {
	g.room.L.Lock()
	defer g.room.L.Unlock()
	if ran, asked = g.ran[test]; !asked {
		ran = g.notRun(test)
	}
	return ran, asked
}

// Record adds a test's final result to the session's record.
func (g *Guided) Record(test result.Test) {
	if stop := context.Cause(g.session.Context); test.Status == result.NotRun && stop != nil {
		test.Message = fmt.Sprintf("the run was stopped (%v)", stop)
	} else if test.Status == result.NotRun {
		test.Message = cmp.Or(test.Message, g.session.Tool+" ended before it came to this test")
	}
	g.session.Record.Add(test)
}

// End ends the run.
func (g *Guided) End() { g.end() }
