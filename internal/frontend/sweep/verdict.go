package sweep

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// stopLag is how long a signal that ended a command may take to reach the sweep too.
const stopLag = 250 * time.Millisecond

// interpret reads the outcome of a shell line, in which a fatal signal may show only as an exit code.
func (s *Sweep) interpret(ctx context.Context, outcome proc.Outcome) (_ proc.Outcome, notApplicable bool) {
	if outcome.ExitCode == 0 || outcome.Stopped || outcome.Err != nil {
		return outcome, false
	}
	if outcome.Signal == 0 && slices.Contains(s.NotApplicable, outcome.ExitCode) {
		return outcome, true
	}
	switch signal := syscall.Signal(outcome.ExitCode - result.ExitSignalBase); signal {
	case syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP:
		// Slurm and CI runners signal every process at once. That is no verdict on the configuration.
		select {
		case <-ctx.Done():
			outcome.Stopped = true
		case <-time.After(stopLag):
		}
	case syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGKILL, syscall.SIGSEGV:
		outcome.Signal = signal
	}
	return outcome, false
}

// runOnCPU runs a stage that has no lease, and so no health rules or retries.
func (s *Sweep) runOnCPU(ctx context.Context, command proc.Command, timeout time.Duration) result.Attempt {
	limited := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	output := result.NewCapture(result.BriefOutput)
	command.Stdout, command.Stderr = output, output
	start := time.Now()
	outcome, notApplicable := s.interpret(ctx, proc.Run(limited, command))
	attempt := result.Attempt{
		Queued: start, Start: start, End: time.Now(),
		ExitCode: outcome.ExitCode, Signal: int(outcome.Signal), Output: output.String(),
	}
	switch {
	case outcome.Stopped && ctx.Err() != nil:
		attempt.Status = result.NotRun
	case outcome.Stopped:
		attempt.Status, attempt.Message = result.TimedOut, fmt.Sprintf("timed out after %s", timeout)
		attempt.ExitCode, attempt.Signal = result.ExitTimeout, 0
	case outcome.Err != nil:
		attempt.Status, attempt.Cause, attempt.Message = result.Infrastructure, result.CauseSetup, outcome.Err.Error()
		return attempt
	case notApplicable:
		attempt.Status = result.Skipped
	case outcome.Signal != 0:
		attempt.Status = result.Crashed
	case outcome.ExitCode != 0:
		attempt.Status = result.Failed
	default:
		attempt.Status = result.Passed
	}
	if attempt.Status.IsFailure() {
		attempt.Cause = result.CauseTest
	}
	return attempt
}

// explain says in one line why an attempt did not pass, with the last thing that it printed.
func explain(attempt result.Attempt) string {
	output := strings.TrimSpace(attempt.Output)
	last := output[strings.LastIndexByte(output, '\n')+1:]
	message := attempt.Describe()
	if attempt.Status == result.Skipped {
		message = fmt.Sprintf("exited with code %d", attempt.ExitCode)
	}
	if last != "" && !strings.Contains(message, last) {
		message = fmt.Sprintf("%s: %.200s", message, last)
	}
	return console.Printable(message)
}
