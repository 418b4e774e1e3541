package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/health"
	"gpushard/internal/host/proc"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// maxOutput is how much of an attempt's output its record keeps.
const maxOutput = 512 << 10

// attempt leases, runs and judges once.
func (r *Runner) attempt(ctx context.Context, job Job, c claim, group workaround.Group, retry int) (result.Attempt, []gpu.Device) {
	queued := time.Now()
	unstarted := func(err error) result.Attempt {
		record := Unstarted(queued, err)
		record.Group = group.Name
		if (ctx.Err() != nil || job.Drain.Err() != nil) && !errors.Is(err, ErrOutOfTime) {
			record.Status, record.Cause, record.Message = result.NotRun, "", "the run was stopped before the test started"
		}
		return record
	}
	held, err := r.acquire(ctx, job, c)
	if err != nil {
		return unstarted(err), nil
	}
	given := Attempt{Group: group.Name, Retry: retry}
	record := result.Attempt{Queued: queued, Group: group.Name, Workarounds: group.Names()}
	if held != nil {
		defer held.Release()
		given.Devices, given.Lease = r.devices(held.GPUs()), held.File()
		record.Share = 1 / float64(c.request.Slots)
		for _, device := range given.Devices {
			record.GPUs = append(record.GPUs, device.Record())
		}
		r.monitor.Watch(ctx, given.Devices)
		if job.Needs.NUMA {
			given.CPUs = r.nodeCPUs(given.Devices)
		}
	}
	env := r.testEnv(group.Apply(job.Env), c, held, given.Devices)
	selection, err := group.Select(env, job.Args)
	if err != nil {
		return unstarted(err), nil
	}
	defer selection.Close()
	given.Env, given.Args = selection.Env, selection.Args
	if job.JUnit != "" {
		if err := os.Remove(job.JUnit); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return unstarted(fmt.Errorf("cannot clear the JUnit file: %w", err)), nil
		}
	}

	output := result.NewCapture(maxOutput)
	stdout, stderr := health.NewScanner(r.patterns), health.NewScanner(r.patterns)
	given.Output, given.ErrOutput = io.MultiWriter(output, stdout), io.MultiWriter(output, stderr)
	limited, cancel := limit(ctx, job, retry)
	defer cancel()
	record.Start = time.Now()
	outcome := job.Execute(limited, given)
	record.End = time.Now()
	if outcome.Escaped && held != nil {
		held.Abandon()
	}
	record.Output = output.String()
	r.readFrameworkXML(job, &record)

	if outcome == (proc.Outcome{}) && selection.Empty(record.Output) {
		record.Status, record.Message, record.Workarounds = result.Skipped, "no case of the test is in this group", nil
		r.say(job, fmt.Sprintf("the group %q matched no case of this run", group.Name))
		return record, given.Devices
	}
	if retry == 0 && outcome.Err == nil && selection.Ignored(record.Output) {
		r.console.Warnf("%.200s showed no sign of googletest, pytest or absltest, so the group %q may have run every case; "+
			"if it cannot select cases, remove cases from the workaround", console.Printable(job.Name), group.Name)
	}
	if judge(limited, job, outcome, &record) && len(given.Devices) > 0 {
		cause, line := health.Classify(stdout, stderr)
		if cause == result.CauseCrowding && !c.shared() && !r.outer.shared {
			cause = result.CauseTest // it had the GPU to itself
		}
		examining, cancel := untilStopped(ctx, job)
		defer cancel()
		// A probe would run short of memory in the same crowd as the test did.
		if evidence := r.monitor.Examine(examining, given.Devices, r.testEnv(job.Env, c, held, given.Devices), cause != result.CauseCrowding); evidence != "" {
			cause, line = result.CauseDevice, evidence
		}
		if record.Cause = cause; line != "" {
			record.Message += ": " + line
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

// untilStopped ends with the job's deadline and its Drain too, so that a probe which hangs holds up neither.
func untilStopped(ctx context.Context, job Job) (context.Context, context.CancelFunc) {
	var cancel context.CancelFunc
	if job.Deadline.IsZero() {
		ctx, cancel = context.WithCancel(ctx)
	} else {
		ctx, cancel = context.WithDeadline(ctx, job.Deadline)
	}
	forget := context.AfterFunc(job.Drain, cancel)
	return ctx, func() {
		forget()
		cancel()
	}
}

func (r *Runner) readFrameworkXML(job Job, record *result.Attempt) {
	if job.JUnit == "" {
		return
	}
	var err error
	if record.FrameworkXML, err = junit.ReadFile(job.JUnit); err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.console.Warnf("the test's own cases are left out of its JUnit file: %v", err)
	}
}

// judge fills in the verdict from how the command ended, and never from what it printed. It
// reports whether the command ran and failed by itself, so that the cause is worth seeking.
func judge(ctx context.Context, job Job, outcome proc.Outcome, record *result.Attempt) (examine bool) {
	record.ExitCode, record.Signal = outcome.ExitCode, int(outcome.Signal)
	record.Status, record.Cause = result.Failed, result.CauseTest
	stopped, drained := context.Cause(ctx), context.Cause(job.Drain)
	switch {
	case outcome.Stopped && stopped != nil && !errors.Is(stopped, ErrOutOfTime):
		record.Status, record.Cause, record.Message = result.NotRun, "", "the run was stopped before the test finished"
	case outcome.Stopped:
		if stopped == nil {
			stopped = ErrOutOfTime
		}
		record.Status, record.Message, record.ExitCode, record.Signal = result.TimedOut, stopped.Error(), result.ExitTimeout, 0
		return true
	case errors.Is(drained, ErrOutOfTime):
		record.Status, record.Message = result.TimedOut, drained.Error()
	case outcome.Err != nil:
		record.Cause, record.Message = result.CauseSetup, outcome.Err.Error()
		if outcome.ExitCode == 0 || outcome.ExitCode == result.ExitOwnFailure {
			record.Status, record.ExitCode = result.Infrastructure, result.ExitOwnFailure
		}
	case outcome.ExitCode == 0:
		record.Status, record.Cause = result.Passed, ""
	case drained != nil && outcome.Signal != 0:
		record.Message = drained.Error()
	case outcome.Signal != 0:
		record.Status, record.Message = result.Crashed, fmt.Sprintf("crashed with signal %d (%s)", outcome.Signal, unix.SignalName(outcome.Signal))
		return true
	default:
		record.Message = fmt.Sprintf("exited with code %d", outcome.ExitCode)
		return true
	}
	return false
}
