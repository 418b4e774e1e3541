package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/base/secret"
	"gpushard/internal/engine/coverage"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/health"
	"gpushard/internal/result"
)

// maxOutput is how much of an attempt's output its record keeps.
const maxOutput = 512 << 10

// attempt leases, runs and judges once.
func (r *Runner) attempt(ctx context.Context, job Job, c claim, group workaround.Group, retry int) (result.Attempt, []gpu.Device) {
	queued := time.Now()
	unstarted := func(err error) result.Attempt {
		record := r.unstarted(queued, err)
		record.Group = group.Name
		if stop := cmp.Or(context.Cause(ctx), context.Cause(job.StopStarting)); stop != nil && !errors.Is(err, ErrOutOfTime) {
			markNotRun(&record, "the run was stopped before the test started", stop)
		}
		return record
	}
	held, locks, err := r.holdWithLocks(ctx, job, c, group, retry)
	if err != nil {
		return unstarted(err), nil
	}
	if locks != nil {
		defer locks.Release()
		job.Env = insideLocks(job, locks)
	}
	given := r.placed(job, held)
	given.Group, given.Retry = group.Name, retry
	record := result.Attempt{Queued: queued, Group: group.Name, Workarounds: group.Names()}
	if held != nil {
		if job.Seat == nil {
			defer held.Release()
		}
		record.Share = 1 / float64(c.request.Slots)
		for _, device := range given.Devices {
			record.GPUs = append(record.GPUs, device.Record())
		}
		r.monitor.Watch(ctx, given.Devices)
	}
	env := r.testEnv(group.Apply(job.Env), c, held, given.Devices)
	selection, err := group.Select(env, job.Args, job.Dir)
	if err != nil {
		return unstarted(err), nil
	}
	defer selection.Close()
	given.Env, given.Args, given.RanNoCase = selection.Env, selection.Args, selection.Empty
	if job.JUnit != "" {
		if err := os.Remove(job.JUnit); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return unstarted(fmt.Errorf("cannot clear the JUnit file: %w", err)), nil
		}
	}

	output := result.NewCapture(maxOutput)
	stdout, stderr := health.NewScanner(r.patterns), health.NewScanner(r.patterns)
	var skips, errSkips coverage.Scanner
	given.Output, given.ErrOutput = io.MultiWriter(output, stdout, &skips), io.MultiWriter(output, stderr, &errSkips)
	given.Unkept = &errSkips
	if job.Seat != nil {
		job.Seat.start(ctx, given)
	}
	limited, cancel := limit(ctx, job, retry)
	defer cancel()
	var hang hangRecorder
	given.BeforeStop = hang.beforeStop(limited, job)
	record.Start = time.Now()
	verdict := job.Execute(limited, given)
	record.End = time.Now()
	hearStop(limited, job)
	if r.containSurvivors(held, verdict.Outcome) && job.Seat != nil {
		job.Seat.held = nil // the survivors have it now
		r.Vacate(job.Seat)
	}
	hang.appendTo(output)
	secrets := secret.ValuesIn(given.Env, given.Args)
	record.Output, record.Secrets = output.String(), secrets
	record.Metric, record.Detail, record.Final, record.FailedAsExpected = verdict.Metric, verdict.Detail, verdict.Final, verdict.FailedAsExpected
	unread := errors.Join(selection.TakeJUnit(job.JUnit), attachCases(job, verdict, &record))
	if len(given.Devices) > 0 {
		skips.Add(verdict.Skips...)
		record.Shortfalls = coverage.Find(record, &skips, &errSkips)
	}
	examine := judge(limited, job, verdict, &record)
	if verdict.Unkillable != "" {
		examine = false // a probe would only hang too
		blameDevice(&record, verdict.Unkillable)
	}
	if record.Hide(nil); unread != nil {
		r.failUnread(job, &record, unread)
	}

	unknown := verdict.Selected == SelectedUnknown
	if (record.Status == result.Passed || record.Status == result.Skipped) && (verdict.Selected == SelectedNone || unknown && selection.Empty(record.Output)) {
		record.Status, record.Message, record.Workarounds = result.Skipped, "no case of the test is in this group", nil
		if unknown { // a tool that can tell splits its programs into shards, most of which hold no such case
			r.say(job, fmt.Sprintf("the group %q matched no case of this run", group.Name))
		}
		record.EmptyGroup = !unknown
		return record, given.Devices
	}
	if retry == 0 && unknown && verdict.Err == nil && selection.Ignored(record.Output) {
		r.console.Warnf("%.200s showed no sign of googletest, pytest or absltest, so the group %q may have run every case; "+
			"if it cannot select cases, remove cases from the workaround", console.Printable(job.Name), group.Name)
	}
	if examine && len(given.Devices) > 0 {
		cause, line := health.Classify(stdout, stderr, r.scanCases(record))
		if unusual := r.unusualTimeout(job, c, record, given); unusual != "" && line == "" {
			cause, line = result.CauseDevice, unusual
		}
		if cause == result.CauseCrowding && r.hadGPUAlone(job, c) {
			cause = result.CauseTest
		}
		examining, cancel := untilStopped(ctx, job)
		defer cancel()
		// A probe would run short of memory in the same crowd as the test did.
		env, probe := r.testEnv(job.Env, c, held, given.Devices), cause != result.CauseCrowding
		if evidence := r.monitor.Examine(examining, given.Devices, env, probe, examineBy(job, record)); evidence != "" {
			cause, line = result.CauseDevice, evidence
		}
		if record.Cause = cause; line != "" && (verdict.Message == "" || !strings.Contains(line, verdict.Message)) {
			record.Message += ": " + secrets.Hide(line)
		}
	}
	return record, given.Devices
}

// limit bounds an attempt by the job's timeout, and a retry by its deadline too.
func limit(ctx context.Context, job Job, retry int) (context.Context, context.CancelFunc) {
	end, cause := time.Now().Add(job.Needs.Timeout), fmt.Errorf("%w after %s", ErrOutOfTime, job.Needs.Timeout)
	if retry > 0 && !job.Deadline.IsZero() && (job.Needs.Timeout == 0 || job.Deadline.Before(end)) {
		end, cause = job.Deadline, fmt.Errorf("%w: the retry did not fit in the test's timeout", ErrOutOfTime)
	} else if job.Needs.Timeout == 0 {
		return ctx, func() {}
	}
	return context.WithDeadlineCause(ctx, end, cause)
}

// untilStopped ends with the job's deadline and its StopStarting too, so that a probe which hangs holds up neither.
func untilStopped(ctx context.Context, job Job) (context.Context, context.CancelFunc) {
	var cancel context.CancelFunc
	if job.Deadline.IsZero() {
		ctx, cancel = context.WithCancel(ctx)
	} else {
		ctx, cancel = context.WithDeadline(ctx, job.Deadline)
	}
	forget := context.AfterFunc(job.StopStarting, cancel)
	return ctx, func() {
		forget()
		cancel()
	}
}
