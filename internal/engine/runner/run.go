package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/result"
)

// Run takes a job through every group and retry. When ctx ends, the running attempt is stopped and
// the test is NotRun. A job that cannot be run at all ends as Infrastructure, with the reason as
// its Message, for the front end to show.
func (r *Runner) Run(ctx context.Context, job Job) result.Test {
	job.Env = r.AdjustEnv(job.Env)
	if job.StopStarting == nil {
		job.StopStarting = context.Background()
	}
	test := result.Test{Name: job.Name, Simulated: r.pool.Host.Simulated}
	groups, err := workaround.Plan(r.settings, job.Name, job.Tags...)
	if job.Groups != nil {
		groups, err = job.Groups, nil
	}
	onTrial := r.settings.Trial.ID != "" && len(groups) > 0
	if err == nil && len(groups) == 0 && job.Env.Has(WrappedVariable) {
		// It is part of a test that is on trial, and leaving it out would hide that test's failure.
		usual := r.settings
		usual.Trial = config.Trial{}
		groups, err = workaround.Plan(usual, job.Name, job.Tags...)
	}
	if err == nil && len(groups) == 0 {
		test.Status, test.Message = result.Skipped, "not affected by the workaround on trial"
		return test
	}
	if err == nil && job.Timed && groups[0].Name != "" {
		err = fmt.Errorf("a workaround with cases (%s) splits %.200s into groups, and no group's number can stand for the whole; "+
			"remove cases from the workaround, or narrow its match", console.Printable(groups[0].Name), console.Printable(job.Name))
	}
	var c claim
	if err == nil {
		c, err = r.claimFor(console.Printable(job.Name), job.Needs)
	}
	if err != nil {
		return conclude(test, []result.Attempt{r.unstarted(time.Now(), err)})
	}

	attempts := slices.Clone(job.Earlier)
	for _, group := range groups {
		if job.Groups == nil {
			r.Announce(job.Name, group)
		}
		attempts = append(attempts, r.runCovered(ctx, job, c, group)...)
		r.upholdFailure(job, attempts)
		if last := attempts[len(attempts)-1].Status; last == result.NotRun || last == result.Infrastructure {
			break
		}
	}
	test = conclude(test, attempts)
	if err := workaround.JoinJUnit(groups, test); err != nil {
		r.console.Warnf("%v", err)
	}
	if onTrial {
		if err := workaround.RecordTrial(ctx, r.leases, r.settings.Trial, test); err != nil {
			r.console.Warnf("cannot record the trial: %v", err)
		}
	}
	return test
}

// Unstarted is the record of an attempt that gpushard could not start.
func Unstarted(queued time.Time, reason error) result.Attempt {
	now := time.Now()
	return result.Attempt{
		Status: result.Infrastructure, Cause: result.CauseSetup, Message: reason.Error(), ExitCode: result.ExitOwnFailure,
		Queued: queued, Start: now, End: now,
	}
}

func (r *Runner) unstarted(queued time.Time, reason error) result.Attempt {
	record := Unstarted(queued, reason)
	record.Message = r.settings.Spelling.Respell(record.Message)
	return record
}

func conclude(test result.Test, attempts []result.Attempt) result.Test {
	test.Attempts = attempts
	if ran := slices.DeleteFunc(slices.Clone(attempts), func(a result.Attempt) bool { return a.EmptyGroup }); len(ran) > 0 {
		test.Attempts = ran
	}
	deciding := test.Deciding()
	test.Status = deciding.Status
	switch deciding.Status {
	case result.Infrastructure, result.NotRun:
		test.Message = deciding.Message
	case result.Passed, result.Skipped:
		passed := slices.ContainsFunc(attempts, func(a result.Attempt) bool { return a.Status == result.Passed })
		switch retried := slices.IndexFunc(attempts, func(a result.Attempt) bool { return a.ToolRetried }); {
		case retried >= 0:
			test.Status, test.Message = result.Flaky, attempts[retried].Message
		case (passed || deciding.FailedAsExpected) && slices.ContainsFunc(attempts, func(a result.Attempt) bool { return a.Status.IsFailure() }):
			test.Status = result.Flaky
		case passed:
			test.Status = result.Passed
		default:
			test.Message = deciding.Message
		}
	}
	return test
}

// Announce says which workarounds apply to what.
func (r *Runner) Announce(name string, group workaround.Group) {
	for _, w := range group.Applied {
		r.console.Printf("%s", console.Printable(fmt.Sprintf("%s: applying workaround %s: %s", name, w.Name, w.Reason)))
		if w.Expired(time.Now()) {
			r.console.Warnf("workaround %[1]s expired on %[2]s; see with 'gpushard workarounds verify %[1]s' whether it is still needed",
				console.Printable(w.Name), w.Expires)
		}
	}
}
