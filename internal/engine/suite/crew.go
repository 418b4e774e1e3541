package suite

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/session"
	"gpushard/internal/engine/workaround"
)

// Resident is a worker that keeps its GPUs from one test to the next.
type Resident interface {
	runner.Tenant
	// Up reports whether its process is ready for a test.
	Up() bool
	// Perform takes one test through its turn, which it ends with Record or Widen.
	Perform(ctx context.Context, turn *Turn)
}

// CrewOptions describe the workers of a crew.
type CrewOptions struct {
	// Name is what other users of the host see holding the leases.
	Name string
	Env  environ.Env
	// Workers caps the workers. 0 is no cap.
	Workers int
	// Hire returns a worker that has not been started. No other worker of the crew has its number.
	Hire func(number int) Resident
}

// Crew runs a suite whose tests are too short to each have a process. Its workers are slow to start
// and keep their memory, so each holds a lease and takes the tests that fit it, for as long as there are any.
type Crew struct {
	CrewOptions
	session *session.Session
	ctx     context.Context
	stop    context.CancelCauseFunc
	workers sync.WaitGroup

	mu sync.Mutex
	// suite is nil until Run. Before that, expected counts the tests with default needs known so far.
	suite    *Suite
	expected int
	kinds    []*kind
	families map[string]*family
	// numbers says which worker numbers are in use.
	numbers []bool
	// load is how many GPUs the workers hold or wait for.
	load         float64
	onGPU, onCPU int
}

// NewCrew returns a crew with no worker. Call Run or Dismiss.
func NewCrew(ctx context.Context, s *session.Session, options CrewOptions) *Crew {
	c := &Crew{CrewOptions: options, session: s, families: map[string]*family{}}
	if fit := s.Planner().Workers(); fit > 0 {
		c.Workers = cmp.Or(c.Workers, fit)
	}
	c.ctx, c.stop = context.WithCancelCause(ctx)
	return c
}

// Expect starts workers while the tool still lists its tests, of which so many have stated no needs.
// It starts none if the settings could give those tests other needs.
func (c *Crew) Expect(tests int) {
	settings := c.session.Settings
	if len(settings.Tests)+len(settings.Workarounds) > 0 || c.session.NoPool != nil || c.session.Flags.DryRun || c.session.Rerun != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expected == 0 {
		needs, _ := settings.NeedsFor("", c.Env) // a bad variable is reported with the first test
		c.kindFor(needs, workaround.Group{})
	}
	c.expected = tests
	c.hire()
}

// Dismiss stops the workers of a crew that will run nothing more.
func (c *Crew) Dismiss() {
	c.stop(nil)
	c.workers.Wait()
}

// Run returns when every test is in the session's record and every worker has gone. It returns why
// the list was cut short, or nil. With its context already ended it runs nothing.
func (c *Crew) Run(s *Suite) error {
	defer c.Dismiss()
	defer c.session.Begin(len(s.tests), false)()
	c.mu.Lock()
	c.suite = s
	c.enqueue(s.tests)
	for _, k := range c.kinds {
		k.checkDrained()
	}
	c.hire()
	c.mu.Unlock()
	c.workers.Wait()

	var left []*Test
	for _, k := range c.kinds {
		for _, q := range k.queues {
			left = append(left, q.tests...)
		}
	}
	return s.end(c.ctx, left)
}

// hire starts workers while there is room and work for them. The largest go first, since they can
// start only while the pool is empty.
func (c *Crew) hire() {
	for c.ctx.Err() == nil {
		var best *kind
		for _, k := range c.kinds {
			if c.hasWorkFor(k) && c.hasRoomFor(k) && (best == nil || cmp.Or(cmp.Compare(k.load, best.load), best.workers-k.workers) > 0) {
				best = k
			}
		}
		if best == nil {
			return
		}
		number := slices.Index(c.numbers, false)
		if number < 0 {
			number, c.numbers = len(c.numbers), append(c.numbers, false)
		}
		m := &member{Crew: c, kind: best, number: number, resident: c.Hire(number)}
		m.seat = &runner.Seat{Name: c.Name, Tenant: m.resident}
		c.count(m, 1)
		c.workers.Go(m.work)
	}
}

func (c *Crew) count(m *member, change int) {
	c.numbers[m.number] = change > 0
	m.kind.workers += change
	c.load += float64(change) * m.kind.load
	if m.kind.needs.Count == 0 {
		c.onCPU += change
	} else {
		c.onGPU += change
	}
}

func (c *Crew) hasWorkFor(k *kind) bool {
	if c.suite == nil {
		return k.workers < c.expected && !k.full
	}
	return k.workers-k.busy < k.units && (!k.full || k.workers == 0)
}

func (c *Crew) hasRoomFor(k *kind) bool {
	const slack = 1e-6 // for rounding, so that N shares of 1/N fill a GPU
	if c.Workers > 0 && c.onGPU+c.onCPU >= c.Workers {
		return false
	}
	if k.needs.Count == 0 {
		return c.onCPU < max(min(runtime.NumCPU(), runtime.GOMAXPROCS(0))-c.onGPU, 1)
	}
	maxJobs := c.session.Settings.MaxJobs
	return c.onGPU == 0 || c.load+k.load <= float64(len(c.session.Runner.Pool().Devices))+slack && (maxJobs == 0 || c.onGPU < maxJobs)
}
