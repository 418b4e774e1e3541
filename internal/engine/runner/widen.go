package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gpushard/internal/engine/workaround"
	"gpushard/internal/result"
)

// runCovered runs one group of a test's cases. If some skipped because the lease was smaller than
// the pool, it runs them again with the whole pool, and that result counts. When that cannot be
// done the test fails: its pass would hide whatever the skipped cases find.
func (r *Runner) runCovered(ctx context.Context, job Job, c claim, group workaround.Group) []result.Attempt {
	attempts := r.runGroup(ctx, job, c, group, 0)
	if job.Needs.NoWiden || job.Timed { // a measurement on other GPUs would be another measurement
		return attempts
	}
	last := &attempts[len(attempts)-1]
	if skip := r.doubtfulSkip(job, c, *last); !c.whole && skip != "" {
		last.Status, last.TooNarrow, last.Message = result.Skipped, true, "with part of the pool, "+skip
		if job.Repeatable != nil && !job.Repeatable() {
			return append(attempts, uncovered(*last, skip+", and the test's input cannot be given to it again; run it with --count all"))
		}
		r.say(job, "on "+last.Where()+", "+skip+"; running it again with the whole pool")
		c = c.wholePool()
		attempts = append(attempts, r.runGroup(ctx, job, c, group, len(attempts))...)
		last = &attempts[len(attempts)-1]
	}
	if skip := r.doubtfulSkip(job, c, *last); c.whole && skip != "" {
		last.Status, last.TooNarrow = result.Skipped, true
		return append(attempts, uncovered(*last, fmt.Sprintf("%s with %d of the pool's %d GPUs in quarantine; see 'gpushard quarantine list'",
			skip, len(c.candidates)-len(last.GPUs), len(c.candidates))))
	}
	return attempts
}

// doubtfulSkip describes a skip that the whole pool might cure, or returns "".
func (r *Runner) doubtfulSkip(job Job, c claim, attempt result.Attempt) string {
	if attempt.Status != result.Passed && attempt.Status != result.Skipped || len(attempt.GPUs) == 0 {
		return ""
	}
	fewer, shared := len(attempt.GPUs) < len(c.candidates), attempt.Share < 1 && !r.outer.shared
	curable := func(s result.Shortfall) bool {
		return shared && s.Of == result.Memory || fewer && (s.Of == result.Devices || !c.whole)
	}
	switch {
	case slices.ContainsFunc(attempt.Shortfalls, curable):
		return "a case skipped (" + attempt.Shortfalls[0].Reason + ")"
	case job.DoubtSkip && !c.whole && attempt.Status == result.Skipped && !attempt.EmptyGroup && (fewer || shared):
		return "it skipped (" + attempt.Message + ")"
	}
	return ""
}

func uncovered(narrow result.Attempt, reason string) result.Attempt {
	record := Unstarted(narrow.End, errors.New(reason))
	record.Group = narrow.Group
	return record
}

// wholePool returns the claim for every GPU that could serve c, each to itself.
func (c claim) wholePool() claim {
	c = c.alone()
	c.whole, c.request.Count, c.request.Memory = true, len(c.candidates), 0
	return c
}

// withoutQuarantined lets a claim for the whole pool make do with the GPUs that are in service. It
// needs two of them, since a test for several GPUs may pass on one without having tested anything.
func (r *Runner) withoutQuarantined(c claim) (claim, bool) {
	healthy := r.inService(c)
	fewer := c.whole && healthy >= 2 && healthy < c.request.Count
	c.request.Count = healthy
	return c, fewer
}
