package runner

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/host/health"
	"gpushard/internal/host/lease"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

const (
	// A worker runs tests for tenureFactor times as long as it took to start before it yields.
	// Otherwise two runs on one GPU would spend their time restarting each other's workers.
	tenureFactor = 3
	// lookEvery spares a run of very short tests from reading the lease directory after each.
	lookEvery = 10 * time.Millisecond
	// By default a GPU has up to maxWorkersPerGPU workers, if each then has minWorkerMemory.
	maxWorkersPerGPU, minWorkerMemory = 16, 4 << 30
)

// Tenant is a long-lived process that keeps its GPUs' memory from one test to the next.
type Tenant interface {
	// Start makes sure that the process is up, in the attempt's environment. Its time does not count
	// against any test. A failure to start is for the next Execute to report.
	Start(ctx context.Context, attempt Attempt)
	// Stop ends the process if there is one, and says in Escaped and Unkillable what of it may still be alive.
	Stop() proc.Outcome
}

// Seat is a lease that outlasts attempts, for as long as its tenant lives. A job that needs other
// GPUs or another environment, as a retry may, replaces both. One goroutine uses it at a time.
type Seat struct {
	// Name is shown to other users of the host. Seats of one name and run do not yield to each other.
	Name   string
	Tenant Tenant

	taken bool
	held  *lease.Lease
	// rest holds the other shares of the GPU, once TakeRest has got them.
	rest        []*lease.Lease
	request     lease.Request
	numa        bool
	workarounds []string
	// yieldFrom is zero until the tenant has started.
	yieldFrom, looked time.Time
}

// Vacate stops the tenant and gives up the lease.
func (r *Runner) Vacate(s *Seat) {
	if !r.containSurvivors(s.held, s.Tenant.Stop()) && s.held != nil {
		s.held.Release()
	}
	for _, share := range s.rest {
		share.Release()
	}
	*s = Seat{Name: s.Name, Tenant: s.Tenant}
}

func (s *Seat) suits(job Job, c claim, group workaround.Group) bool {
	same := s.request.Count == c.request.Count && s.request.Slots == c.request.Slots && s.request.Memory == c.request.Memory
	outside := func(id string) bool { return !c.canUse(id) }
	return s.taken && same && s.numa == job.Needs.NUMA && slices.Equal(s.workarounds, group.Names()) &&
		(s.held == nil || !slices.ContainsFunc(s.held.GPUs(), outside))
}

// WorkersPerGPU is JobsPerGPU for long-lived workers. Its default is higher on a large GPU, since
// they spend most of their time in an interpreter or a compiler and make their contexts only once.
func (r *Runner) WorkersPerGPU() int {
	if r.settings.JobsPerGPU > 0 || len(r.pool.Devices) == 0 {
		return r.JobsPerGPU()
	}
	cpus := min(runtime.NumCPU(), runtime.GOMAXPROCS(0)) / len(r.pool.Devices)
	return max(r.JobsPerGPU(), min(cpus, maxWorkersPerGPU, int(r.leasable(r.pool.Devices[0]).VRAM/minWorkerMemory)))
}

// TakeRest gives a seat with a plain share the rest of its GPU, if that is free now. Its tenant is
// then alone there without a new start, and the seat suits jobs that need the GPU whole.
func (r *Runner) TakeRest(ctx context.Context, seat *Seat) bool {
	if seat.held == nil || seat.request.Count != 1 || seat.request.Memory > 0 || r.outer.shared {
		return false
	}
	c := claim{request: seat.request, candidates: []lease.GPU{r.leasable(r.devices(seat.held.GPUs())[0])}}
	c.request.MaxJobs = 0
	for range seat.request.Slots - 1 {
		share, err := ifFreeWithin(ctx, 0, Job{StopStarting: ctx}, func(ctx context.Context, job Job) (*lease.Lease, error) { return r.acquire(ctx, job, c) })
		if err != nil {
			return false
		}
		seat.rest = append(seat.rest, share)
	}
	seat.request.Slots = 1
	return true
}

// Warm leases the job's seat and starts its tenant, so that a job like this one can run at once.
func (r *Runner) Warm(ctx context.Context, job Job) error {
	job.Env = r.AdjustEnv(job.Env)
	job.StopStarting = cmp.Or(job.StopStarting, context.Background())
	c, err := r.claimFor(console.Printable(job.Name), job.Needs)
	if err != nil {
		return err
	}
	group := job.Groups[0]
	held, err := r.hold(ctx, job, c, group, 0)
	if err != nil {
		return err
	}
	given := r.placed(job, held)
	given.Env = r.testEnv(group.Apply(job.Env), c, held, given.Devices)
	job.Seat.start(ctx, given)
	return context.Cause(ctx)
}

func (s *Seat) start(ctx context.Context, given Attempt) {
	began := time.Now()
	s.Tenant.Start(ctx, given)
	if s.yieldFrom.IsZero() {
		s.yieldFrom = time.Now().Add(tenureFactor * time.Since(began))
	}
}

// hold returns the lease for an attempt: a new one, or that of the job's seat if it suits.
func (r *Runner) hold(ctx context.Context, job Job, c claim, group workaround.Group, retry int) (*lease.Lease, error) {
	seat := job.Seat
	if seat == nil {
		return r.acquire(ctx, job, c)
	}
	if err := cmp.Or(context.Cause(ctx), context.Cause(job.StopStarting)); err != nil || seat.suits(job, c, group) {
		return seat.held, err
	}
	r.Vacate(seat)
	if retry == 0 { // a retry queues under its own name, so that the run's other seats make room for it
		c.request.Name = seat.Name
	}
	held, err := r.acquire(ctx, job, c)
	if err == nil {
		seat.taken, seat.held, seat.request, seat.numa, seat.workarounds = true, held, c.request, job.Needs.NUMA, group.Names()
	}
	return held, err
}

// TenantState says how much a tenant loses by yielding.
type TenantState int

// The states of a tenant between tests.
const (
	Idle     TenantState = iota // it has nothing to run now
	Busy                        // it has more to run, and is first given time to repay its start
	MidGroup                    // its next tests depend on those that it has run, so only a quarantine moves it
)

// Yield vacates a seat whose GPU is in quarantine, or that someone else waits for. Call it between tests.
func (r *Runner) Yield(ctx context.Context, seat *Seat, state TenantState) (vacated bool) {
	if seat.held == nil || time.Since(seat.looked) < lookEvery {
		return false
	}
	seat.looked = time.Now()
	vacated = slices.ContainsFunc(r.Quarantined(), func(q result.Quarantine) bool { return slices.Contains(seat.held.GPUs(), q.GPU.ID) })
	if !vacated && (state == Idle || state == Busy && time.Now().After(seat.yieldFrom)) {
		vacated = slices.ContainsFunc(seat.held.Waiters(ctx), func(t *lease.Ticket) bool { return t.Run != r.runID || t.Name != seat.Name })
	}
	if vacated {
		r.Vacate(seat)
	}
	return vacated
}

// Poisons reports whether a failure's output shows a fault that leaves a process unable to use its
// GPU again, and whether that was the doing of the code that the process ran.
func (r *Runner) Poisons(output []byte) (poisoned, byCode bool) {
	scanner := health.NewScanner(r.patterns)
	_, _ = scanner.Write(output) // it never fails
	cause, line := health.Classify(scanner)
	byCode = cause == result.CauseTest && line != ""
	return byCode || cause == result.CauseDevice, byCode
}
