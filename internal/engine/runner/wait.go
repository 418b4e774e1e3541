package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/host/lease"
)

var errWaitedTooLong = errors.New("--wait ran out")

// acquire waits for a claim's lease within the job's limits. A claim for no GPU gets no lease.
func (r *Runner) acquire(ctx context.Context, job Job, c claim) (*lease.Lease, error) {
	if job.StopStarting.Err() != nil || ctx.Err() != nil {
		return nil, errors.Join(context.Cause(job.StopStarting), context.Cause(ctx))
	}
	if c.request.Count == 0 && c.request.HostMemory == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(job.StopStarting, func() { cancel(context.Cause(job.StopStarting)) })()
	if job.Needs.Wait > 0 {
		defer time.AfterFunc(job.Needs.Wait, func() { cancel(errWaitedTooLong) }).Stop()
	}
	if !job.Deadline.IsZero() {
		defer time.AfterFunc(time.Until(job.Deadline), func() { cancel(ErrOutOfTime) }).Stop()
	}
	if job.Timed {
		c.request.NodeHold, c.request.Alone = lease.NodeShared, c.request.Slots == 1
	}

	c.request.Within = r.within(job, c)
	began, obstacle := time.Now(), "the lease directory was locked"
	held, err := r.leases.Acquire(ctx, c.request, c.candidates, func(wait lease.Wait) {
		if err := r.hiddenNesting(wait); err != nil {
			cancel(err)
			return
		}
		if job.Waiting != nil {
			job.Waiting()
		}
		if obstacle = r.describeWait(c, wait); !job.Quiet {
			r.console.Printf("waiting for %s: %s", c.describe(), obstacle)
		}
	})
	waited := fmt.Sprintf("waited %s for %s (%s)", time.Since(began).Round(100*time.Millisecond), c.describe(), obstacle)
	switch {
	case errors.Is(err, lease.ErrQuarantined):
		if smaller, ok := r.withoutQuarantined(c); ok {
			return r.acquire(ctx, job, smaller)
		}
		return nil, r.quarantineError(c)
	case errors.Is(err, lease.ErrDeadlock):
		return nil, fmt.Errorf("a wait for %s would never end, since it is held by the test that this runs inside, or by one that waits for that test; "+
			"have the outermost test take the locks and GPUs, and pass the GPUSHARD_* variables on", c.describe())
	case errors.Is(err, errWaitedTooLong):
		return nil, fmt.Errorf("%s and gave up; raise --wait, or see 'gpushard status'", waited)
	case errors.Is(err, ErrOutOfTime) && c.locks != "":
		return nil, fmt.Errorf("%s and %w before it could start; give it a longer timeout", waited, ErrOutOfTime)
	case errors.Is(err, ErrOutOfTime):
		whom := fmt.Sprintf("the test resources:gpu:%d", c.request.Count)
		if c.shared() && c.request.Memory == 0 {
			whom = "each test that takes N whole GPUs resources:gpu:N, as in resources:gpu:1," // Bazel already queues a plain share
		}
		return nil, fmt.Errorf("%s and %w before it could start; tag %s and use 'gpushard bazel', "+
			"so that Bazel queues tests outside their timeouts", waited, ErrOutOfTime, whom)
	}
	return held, err
}

// hiddenNesting refuses to wait for a lease that cannot end before this process does. That happens
// when a program between two wrappers, such as tox or sudo, clears the environment.
func (r *Runner) hiddenNesting(wait lease.Wait) error {
	if r.outer.id != "" {
		return nil
	}
	for _, value := range r.leasesAbove() {
		for _, holder := range wait.Holders {
			if outer, _ := parseLease(value); outer.id == holder.ID {
				return fmt.Errorf("this runs inside the lease of %.60s and would wait for it to end, because something between them "+
					"dropped %s; pass the GPUSHARD_* variables on", console.Printable(holder.Name), config.LeaseVariable)
			}
		}
	}
	return nil
}

func (c claim) describe() string {
	if c.request.Spare {
		return "a spare core, with a GPU in view"
	}
	if c.request.Count == 0 {
		return console.Size(c.request.HostMemory) + " of host memory"
	}
	if c.locks != "" {
		return "the lock " + strings.ReplaceAll(c.locks, ",", " and the lock ")
	}
	request, what := c.request, "a whole GPU"
	if request.Count > 1 {
		what = fmt.Sprintf("%d whole GPUs", request.Count)
	} else if request.Slots > 1 {
		what = fmt.Sprintf("1/%d of a GPU", request.Slots)
	}
	if request.Memory > 0 {
		what += " with " + console.Size(request.Memory) + " of memory"
	}
	return what
}

func (r *Runner) describeWait(c claim, wait lease.Wait) string {
	var reason string
	switch wait.Obstacle {
	case lease.Unreadable:
		return fmt.Sprintf("a live ticket in %s is damaged, or from a newer gpushard: %s", r.leases.Path, strings.Join(wait.Unreadable, ", "))
	case lease.RunCapped:
		reason = fmt.Sprintf("the run is at its --%s of %d", r.settings.Spelling.Flag("max-jobs"), c.request.MaxJobs)
	case lease.HostFull:
		reason = "the run's other tests have the host's memory"
	case lease.NodeBusy:
		reason = "the NUMA node is in use"
	case lease.Queued:
		reason = "earlier tests go first"
	default:
		if reason = "in use"; c.locks == "" {
			reason = "no room in a pool of " + console.Count(len(c.candidates), "GPU")
		}
	}
	const named = 3
	var names []string
	for _, holder := range wait.Holders[:min(len(wait.Holders), named)] {
		names = append(names, fmt.Sprintf("%.60s", console.Printable(holder.Name)))
	}
	if len(wait.Holders) > named {
		names = append(names, fmt.Sprintf("and %d more", len(wait.Holders)-named))
	}
	if len(names) > 0 {
		reason += "; held by " + strings.Join(names, ", ")
	}
	if wait.Ahead > 0 {
		reason += fmt.Sprintf("; %d ahead in the queue", wait.Ahead)
	}
	return reason
}

func (r *Runner) quarantineError(c claim) error {
	var entries []string
	for _, entry := range r.Quarantined() {
		if c.canUse(entry.GPU.ID) {
			entries = append(entries, fmt.Sprintf("GPU %d: %s", entry.GPU.Index, entry.Evidence))
		}
	}
	left := "no healthy GPU is left"
	if c.request.Count > 1 {
		left = fmt.Sprintf("fewer than %d healthy GPUs are left", c.request.Count)
	}
	return fmt.Errorf("%s; in quarantine: %s; see 'gpushard quarantine list', and 'clear' once they are mended", left, strings.Join(entries, "; "))
}
