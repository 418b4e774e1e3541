package runner

import (
	"cmp"
	"context"
	"strings"

	"gpushard/internal/config"
	"gpushard/internal/host/lease"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// containSurvivors keeps a lease's GPUs from other tests if some of its processes may live on, and reports whether any may.
func (r *Runner) containSurvivors(held *lease.Lease, end proc.Outcome) (found bool) {
	if held == nil || !end.Escaped && end.Unkillable == "" {
		return false
	}
	if end.Escaped {
		end.Unkillable = cmp.Or(KillUnderLease(held.ID()), end.Unkillable)
	}
	if end.Unkillable != "" {
		// The evidence must be recorded even if the run is being stopped.
		ctx, cancel := context.WithTimeout(context.Background(), evidencePatience)
		defer cancel()
		r.monitor.Condemn(ctx, r.devices(held.GPUs()), end.Unkillable)
	}
	held.Abandon()
	return true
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
