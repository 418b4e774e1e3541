package runner

import (
	"context"
	"strings"

	"gpushard/internal/config"
	"gpushard/internal/host/lease"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// containSurvivors keeps an attempt's GPUs from other tests if some of its processes may live on.
func (r *Runner) containSurvivors(ctx context.Context, job Job, held *lease.Lease, given Attempt, verdict Verdict) {
	if held == nil || !verdict.Escaped && verdict.Unkillable == "" {
		return
	}
	if verdict.Escaped {
		KillUnderLease(held.ID())
	}
	if verdict.Unkillable != "" {
		// The evidence must be recorded even if the run is being stopped.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), evidencePatience)
		defer cancel()
		r.monitor.Condemn(ctx, given.Devices, verdict.Unkillable)
	}
	held.Abandon()
	if job.Seat != nil {
		job.Seat.Vacate()
	}
}

// KillUnderLease kills the processes of a lease's test, wherever they are, and describes those that an earlier SIGKILL did not end.
func KillUnderLease(id string) (unkillable string) {
	return proc.KillStartedWith(config.LeaseVariable + "=v1 " + id + " ")
}

// blameDevice makes an attempt that left an unkillable process a failure, which earns a retry on another GPU.
func blameDevice(record *result.Attempt, evidence string) {
	record.Message = strings.TrimPrefix(record.Message+": "+evidence, ": ")
	if record.Status == result.NotRun {
		return
	}
	if !record.Status.IsFailure() {
		record.Status, record.ExitCode, record.ToolRetried = result.Failed, result.ExitFindings, false
	}
	if record.Cause = result.CauseTest; len(record.GPUs) > 0 {
		record.Cause = result.CauseDevice
	}
}
