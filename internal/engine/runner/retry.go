package runner

import (
	"context"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/host/gpu"
	"gpushard/internal/result"
)

// retryBudget is what is left of the retries for each cause.
type retryBudget struct {
	elsewhere, alone bool
	plain            int
}

// runGroup runs one group of a test's cases until it passes or may not be retried.
// earlier counts the attempts that were made at these cases before.
func (r *Runner) runGroup(ctx context.Context, job Job, c claim, group workaround.Group, earlier int) (attempts []result.Attempt) {
	budget := retryBudget{elsewhere: true, alone: !r.outer.shared, plain: job.Needs.Retries}
	if r.settings.Trial.ID != "" {
		budget = retryBudget{alone: budget.alone} // a retry could hide the very failure that is sought
	}
	var suspect []gpu.Device
	for {
		attempt, devices := r.measuredAttempt(ctx, job, r.awayFromTimeout(job, c), group, earlier+len(attempts))
		if len(attempts) > 0 && (attempt.Status == result.Infrastructure || attempt.Status == result.NotRun) {
			r.say(job, "the failure stands, since its retry did not run: "+attempt.Message)
			return attempts
		}
		attempts = append(attempts, attempt)
		r.weighTimeouts(ctx, job, attempt, devices)
		if attempt.Status == result.Passed && len(suspect) == 1 && suspect[0].ID != devices[0].ID {
			r.monitor.Strike(ctx, suspect[0], job.Name)
		}
		if !attempt.Status.IsFailure() || attempt.Final || attempt.Status == result.Infrastructure || ctx.Err() != nil || job.StopStarting.Err() != nil {
			return attempts
		}

		if attempt.Spare && !attempt.OffGPU() {
			c = c.unlearned()
		}
		next, how := r.nextClaim(c, attempt.Cause, devices, &budget)
		failure := attempt.Describe()
		if where := attempt.Where(); where != "" {
			failure = "on " + where + ", " + failure
		}
		switch {
		case how == "":
			if attempt.Cause == result.CauseDevice && len(attempts) == 1 && r.settings.Trial.ID == "" {
				r.say(job, failure+"; the pool has no other GPU to retry on")
			}
			return attempts
		case job.Repeatable != nil && !job.Repeatable():
			r.say(job, failure+"; not retried, since its input cannot be given to it again")
			return attempts
		case !job.Deadline.IsZero() && time.Now().After(job.Deadline):
			r.say(job, failure+"; no time is left for a retry")
			return attempts
		}
		r.say(job, failure+"; retrying"+how)
		if c = next; attempt.Cause == result.CauseDevice {
			suspect = devices
		}
	}
}

// nextClaim spends a retry. It returns the claim for it and how to announce it, or "" if there is none.
func (r *Runner) nextClaim(c claim, cause result.Cause, devices []gpu.Device, budget *retryBudget) (claim, string) {
	if cause == result.CauseDevice && budget.elsewhere {
		if elsewhere, ok := r.avoiding(c, devices); ok {
			budget.elsewhere = false
			return elsewhere, " on another GPU"
		}
	}
	if cause == result.CauseCrowding && budget.alone {
		budget.alone = false
		return c.alone(), " alone on a GPU"
	}
	if budget.plain > 0 {
		budget.plain--
		return c, r.settings.Spelling.Respell(" as --retries asks")
	}
	return c, ""
}

func (r *Runner) say(job Job, message string) {
	r.console.Printf("%.200s: %s", console.Printable(job.Name), message)
}
