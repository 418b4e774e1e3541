package runner

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/host/lease"
	"gpushard/internal/host/proc"
)

const (
	// HeldLocksVariable lists the locks that a test runs inside, as NAME=TICKET, the innermost first.
	HeldLocksVariable = "GPUSHARD_HELD_LOCKS"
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
			r.Vacate(job.Seat)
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
	outer := strings.Fields(job.Env.Get(HeldLocksVariable))
	for _, name := range job.Needs.LockNames() {
		if i := slices.IndexFunc(outer, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }); i >= 0 {
			name = outer[i]
		}
		c.request.Count, c.candidates = c.request.Count+1, append(c.candidates, lease.Lock(name))
	}
	return c
}

// insideLocks returns the job's environment for as long as it holds locks. A tenant outlasts
// them, so it must take the variable from each attempt.
func insideLocks(job Job, locks *lease.Lease) environ.Env {
	entries := job.Env.Get(HeldLocksVariable)
	for _, name := range job.Needs.LockNames() {
		entries = name + "=" + locks.ID() + " " + entries
	}
	return job.Env.With(HeldLocksVariable, strings.TrimSpace(entries))
}

// within lists the leases of the tests that a job runs inside, by which the queue knows a deadlock.
// For locks it asks the ancestors too, in case the environment was cleared. That is too slow for every test.
func (r *Runner) within(job Job, c claim) (ids []string) {
	leases, locks := []string{job.Env.Get(config.LeaseVariable)}, []string{job.Env.Get(HeldLocksVariable)}
	if c.locks != "" {
		leases, locks = append(leases, r.leasesAbove()...), append(locks, proc.AncestorValues(HeldLocksVariable)...)
	}
	for _, value := range leases {
		if outer, _ := parseLease(value); outer.id != "" {
			ids = append(ids, outer.id)
		}
	}
	for entry := range strings.FieldsSeq(strings.Join(locks, " ")) {
		_, id, _ := strings.Cut(entry, "=")
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
