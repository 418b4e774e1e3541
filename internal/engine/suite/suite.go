// Package suite runs a list of tests: it orders and shards them, starts each when there is room,
// stops at a limit on failures, and records those that did not run.
package suite

import (
	"cmp"
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gpushard/internal/config"
	"gpushard/internal/engine/history"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/session"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/result"
)

// ErrMaxFailures is the cause of a stop at Options.MaxFailures.
var ErrMaxFailures = errors.New("max-failures")

// Test is one entry of the list.
type Test struct {
	// Name is the test's name in the report, from session.Record.Name or Shard.
	Name string
	// Index is the front end's own, for finding the test in its list.
	Index int
	// Needs and Why are from session.Needs.
	Needs config.Needs
	Why   []config.Declaration
	// At most GroupLimit tests of one Group run at once.
	Group      string
	GroupLimit int
	// Seconds is the tool's own estimate, for a test that the history lacks. 0 is unknown.
	Seconds float64
	// Extra is as in result.Test.
	Extra bool
	// These are for a Crew. Tests with the same Together run in one worker, and those of one Family share
	// a set-up, so they stay on few workers if it is costly.
	Together, Family string
	Workarounds      workaround.Group

	// narrow holds the attempts from before the test was given the whole pool.
	narrow []result.Attempt
	// inPlace says that a worker which already sees the whole pool need not be replaced for that.
	inPlace bool
	rank    int // in the order of starting
	usual   time.Duration
	// usedGPU is from the history, and from this run once the test has ended. nil is unknown.
	usedGPU *bool
}

func (t *Test) needsGPU() bool { return t.Needs.Count != 0 }

func (t *Test) takesSlot() bool { return t.needsGPU() && !t.Needs.Learned.Spare }

// Options say how a list is run.
type Options struct {
	// Workers caps the tests under way, as a tool's -j does. 0 is no cap.
	Workers int
	// KeepOrder starts the tests in the list's order, and not the longest first.
	KeepOrder bool
	// MaxFailures stops the list at that many failures. 0 never does.
	MaxFailures int
	// Draw shows a progress line on a terminal.
	Draw bool
	// Stages is nil for tests that do all their work under their lease. Only Run heeds it.
	Stages *Stages
}

// Perform takes one test through its turn: it prepares, calls run once, and tells the tool the
// result. The suite fills in the job's needs, and its name if that is empty. run returns the test
// as it was recorded.
type Perform func(ctx context.Context, test *Test, run func(runner.Job) result.Test)

// Suite is a list of tests that is ready to run.
type Suite struct {
	session *session.Session
	options Options
	tests   []*Test
	queue   *queue

	mu       sync.Mutex
	failures int
	cutShort bool

	outputKept atomic.Int64
}

// New puts the tests in order. It fails if one of them needs a GPU and the host has none to give.
// In a dry run it lists them, and the suite is empty.
func New(s *session.Session, tests []*Test, options Options) (*Suite, error) {
	planner := s.Planner()
	known := planner.Known
	for _, t := range tests {
		t.Needs, t.Why = planner.Apply(t.Name, t.Needs, t.Why)
		t.usedGPU = known[t.Name].On(planner.Class).UsedGPU()
	}
	if s.Flags.DryRun {
		for _, t := range tests {
			s.List(t.Name, t.Needs, t.Why)
		}
		tests = nil
	}
	room := limits{slots: s.Runner.Slots(), cores: min(runtime.NumCPU(), runtime.GOMAXPROCS(0)), workers: options.Workers}
	if options.Stages != nil {
		room.preparers, room.ahead = options.Stages.Preparers, options.Stages.Ahead
	}
	for _, t := range tests {
		if t.needsGPU() && s.NoPool != nil {
			return nil, s.NoPool
		}
		// A rule may let some tests take a smaller share than the default.
		room.slots = max(room.slots, max(t.Needs.JobsPerGPU, t.Needs.Learned.JobsPerGPU)*len(s.Runner.Pool().Devices))
		if timing := known[t.Name]; !timing.Partial {
			t.usual = time.Duration(timing.Seconds * float64(time.Second))
		}
	}
	room.slots = min(room.slots, cmp.Or(s.Settings.MaxJobs, room.slots))
	if tests = slices.Clone(tests); !options.KeepOrder {
		longestFirst(tests, known, s.Plan)
	}
	return &Suite{session: s, options: options, tests: tests, queue: newQueue(tests, room)}, nil
}

// longestFirst orders tests by the first source that knows each, and then by the tool's estimate.
// A test that nobody has timed goes first, since it could be the longest.
func longestFirst(tests []*Test, sources ...history.Timings) {
	for _, t := range tests {
		t.Seconds = cmp.Or(t.Seconds, math.Inf(1))
		for _, source := range slices.Backward(sources) {
			if timing, known := source[t.Name]; known {
				t.Seconds = timing.Seconds
			}
		}
	}
	slices.SortStableFunc(tests, func(a, b *Test) int { return cmp.Compare(b.Seconds, a.Seconds) })
}

// Width is the most tests that can be under way.
func (s *Suite) Width() int { return s.queue.width() }

// UsuallyUnder reports whether the history knows every test, and their mean time is under limit.
func (s *Suite) UsuallyUnder(limit time.Duration) bool {
	var total time.Duration
	for _, t := range s.tests {
		if t.usual == 0 {
			return false
		}
		total += t.usual
	}
	return total < limit*time.Duration(len(s.tests))
}

// Run starts each test when the queue has room for it, and returns when all are in the session's
// record. It returns why the list was cut short, or nil. With ctx already ended it runs nothing.
func (s *Suite) Run(ctx context.Context, perform Perform) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer s.session.Begin(len(s.tests), s.options.Draw)()
	if s.options.Stages != nil {
		s.session.Progress.Estimate()
	}
	// Turns change the queue only through these, so that it needs no lock.
	updates := make(chan func(*queue))
	lastInLine := make(chan struct{})
	close(lastInLine)
	newTurn := func(test *Test) *turn {
		return &turn{Suite: s, test: test, updates: updates, stop: stop, letNextAsk: func() {}}
	}
	for {
		for ctx.Err() == nil {
			if test := s.queue.next(); test != nil {
				t := newTurn(test)
				if test.takesSlot() {
					inLine := make(chan struct{})
					t.mayAsk, t.letNextAsk, lastInLine = lastInLine, sync.OnceFunc(func() { close(inLine) }), inLine
				}
				go t.take(ctx, perform)
			} else if test := s.queue.nextToPrepare(); test != nil {
				go newTurn(test).prepare(ctx, perform)
			} else {
				break
			}
		}
		if s.queue.underWay()+s.queue.preparing+s.queue.checking == 0 {
			return s.end(ctx, s.queue.left())
		}
		(<-updates)(s.queue)
	}
}

// end records the tests that never started. It returns why the list was cut short, or nil.
func (s *Suite) end(ctx context.Context, left []*Test) error {
	for _, test := range left {
		s.record(ctx, nil, s.notRun(test))
	}
	if cause := context.Cause(ctx); s.cutShort || errors.Is(cause, ErrMaxFailures) {
		return cause
	}
	return nil
}

func (s *Suite) notRun(test *Test) result.Test {
	return result.Test{Name: test.Name, Extra: test.Extra, Status: result.NotRun, Simulated: s.session.Runner.Pool().Host.Simulated}
}
