package runner

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/host/lease"
)

const (
	// heldLocksVariable lists the locks that a test runs inside, as NAME=TICKET, the innermost first.
	heldLocksVariable = "GPUSHARD_HELD_LOCKS"
	// seatPatience is how long a worker keeps its GPU while its test waits for a lock, since restarting it is costly.
	seatPatience = 10 * time.Second
)

var errBusy = errors.New("it is not free now")

// holdWithLocks returns the lease for an attempt, and another for its named locks. It waits for one
// of the two while it has neither, and then takes the other only if that is free. So it cannot
// deadlock with a test that has them the other way round, and no GPU idles behind a lock.
func (r *Runner) holdWithLocks(ctx context.Context, job Job, c claim, group workaround.Group, retry int) (held, locks *lease.Lease, err error) {
	holdGPUs := func(ctx context.Context, job Job) (*lease.Lease, error) { return r.hold(ctx, job, c, group, retry) }
	if job.Needs.Locks == "" {
		held, err = holdGPUs(ctx, job)
		return held, nil, err
	}
	holdLocks := func(ctx context.Context, job Job) (*lease.Lease, error) {
		job.Timed = false
		return r.acquire(ctx, job, lockClaim(job))
	}
	var patience time.Duration
	if job.Seat != nil {
		patience = seatPatience
	}
	for limit, began := job.Needs.Wait, time.Now(); ; {
		if limit > 0 {
			job.Needs.Wait = max(limit-time.Since(began), time.Nanosecond)
		}
		if held, err = holdGPUs(ctx, job); err != nil {
			return nil, nil, err
		}
		if locks, err = ifFreeWithin(ctx, patience, job, holdLocks); err == nil {
			return held, locks, nil
		}
		if job.Seat != nil {
			job.Seat.Vacate()
		} else if held != nil {
			held.Release()
		}
		if errors.Is(err, errBusy) {
			locks, err = holdLocks(ctx, job)
		}
		if err != nil {
			return nil, nil, err
		}
		if held, err = ifFreeWithin(ctx, 0, job, holdGPUs); err == nil {
			return held, locks, nil
		}
		if locks.Release(); !errors.Is(err, errBusy) {
			return nil, nil, err
		}
	}
}

// ifFreeWithin calls take, and ends its wait with errBusy after patience.
func ifFreeWithin(ctx context.Context, patience time.Duration, job Job, take func(context.Context, Job) (*lease.Lease, error)) (*lease.Lease, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	job.Quiet, job.Waiting = true, func() { time.AfterFunc(patience, func() { cancel(errBusy) }) }
	return take(ctx, job)
}

// lockClaim asks for a job's locks. Inside a test that holds one of them, it competes for that one
// only with the others inside that test.
func lockClaim(job Job) claim {
	c := claim{request: lease.Request{Name: job.Name, Slots: 1}, locks: job.Needs.Locks}
	outer := strings.Fields(job.Env.Get(heldLocksVariable))
	for _, name := range job.Needs.LockNames() {
		if i := slices.IndexFunc(outer, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }); i >= 0 {
			name = outer[i]
		}
		c.request.Count, c.candidates = c.request.Count+1, append(c.candidates, lease.Lock(name))
	}
	return c
}

// insideLocks returns the job's environment for as long as it holds locks. A seat's would outlast them.
func insideLocks(job Job, locks *lease.Lease) environ.Env {
	if job.Seat != nil {
		return job.Env
	}
	entries := job.Env.Get(heldLocksVariable)
	for _, name := range job.Needs.LockNames() {
		entries = name + "=" + locks.ID() + " " + entries
	}
	return job.Env.With(heldLocksVariable, strings.TrimSpace(entries))
}
