package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// ErrOutOfTime as the cause of a stop says that the test took too long.
var ErrOutOfTime = errors.New("timed out")

// SignalError as the cause of a stop says that a signal asked for it.
type SignalError struct{ Signal syscall.Signal }

func (e SignalError) Error() string { return "stopped by " + unix.SignalName(e.Signal) }

// Verdict is all that a front end knows about one attempt. The runner concludes from it.
type Verdict struct {
	// Outcome is how the attempt's process ended. Stopped while the context still lives is a
	// timeout of the tool's own.
	proc.Outcome
	// Status is the tool's own verdict: Passed, Flaky, Skipped, Failed or Crashed. It counts only
	// for an attempt that ran to its end. When it is empty, the exit code decides.
	Status result.Status
	// Message says in one line why the attempt did not simply pass.
	Message string
	// Final marks a failure that judges the results, such as a slow benchmark. It is not retried,
	// and puts no GPU under suspicion.
	Final bool
	// FailedAsExpected marks a Skipped test that did run, such as one that pytest expects to fail.
	FailedAsExpected bool
	// Cases is JUnit XML for the test's cases. When it is nil, Job.JUnit is read.
	Cases []byte
	// Skips are the reasons why cases skipped, from a tool that gives no Cases.
	Skips []string
	// Selected says what a workaround's choice of cases came to, if the tool can tell.
	Selected Selected
	// Metric is the number that the attempt measured.
	Metric *float64
	// Detail is the front end's own, and comes back in the attempt's record.
	Detail any
}

// Selected is what a workaround's choice of cases came to.
type Selected int

// With SelectedUnknown the runner looks for the signs that test frameworks leave.
const (
	SelectedUnknown Selected = iota
	SelectedSome
	SelectedNone
)

// judge fills in the record from the verdict, and never from what the test printed. It reports
// whether the test ran and failed by itself, so that the cause is worth seeking.
func judge(ctx context.Context, job Job, v Verdict, record *result.Attempt) (examine bool) {
	record.ExitCode, record.Signal = v.ExitCode, int(v.Signal)
	record.Status, record.Cause = result.Failed, result.CauseTest
	stopped, asked := context.Cause(ctx), context.Cause(job.StopStarting)
	signal, signalled := errors.AsType[SignalError](cmp.Or(stopped, asked))
	switch {
	// A test may exit in any way on a signal that was sent to every process of the job.
	case stopped != nil && !errors.Is(stopped, ErrOutOfTime) && (v.Stopped || signalled):
		markNotRun(record, "the run was stopped before the test finished", stopped)
	case v.Stopped:
		record.Status, record.Message = result.TimedOut, cmp.Or(stopped, ErrOutOfTime).Error()
		record.ExitCode, record.Signal = result.ExitTimeout, 0
		return true
	case errors.Is(asked, ErrOutOfTime):
		record.Status, record.Message, record.ExitCode = result.TimedOut, asked.Error(), cmp.Or(v.ExitCode, result.ExitTimeout)
	case v.Err != nil:
		record.Cause, record.Message = result.CauseSetup, v.Err.Error()
		if v.ExitCode == 0 || v.ExitCode == result.ExitOwnFailure {
			record.Status, record.ExitCode = result.Infrastructure, result.ExitOwnFailure
		}
	case signalled && (v.ExitCode == 0 || v.Signal != 0):
		record.Message, record.ExitCode = signal.Error(), cmp.Or(v.ExitCode, result.ExitSignalBase+int(signal.Signal))
	case v.Status.IsFailure():
		record.Status, record.ExitCode = v.Status, cmp.Or(v.ExitCode, result.ExitFindings)
		record.Message = cmp.Or(v.Message, record.Describe())
		return !v.Final
	case v.Status != "" || v.ExitCode == 0:
		record.Status, record.Cause, record.Message = cmp.Or(v.Status, result.Passed), "", v.Message
		if v.Status == result.Flaky {
			record.Status, record.ToolRetried = result.Passed, true
		}
	case v.Signal != 0:
		record.Status = result.Crashed
		record.Message = cmp.Or(v.Message, fmt.Sprintf("crashed with signal %d (%s)", v.Signal, unix.SignalName(v.Signal)))
		return !v.Final
	default:
		record.Message = cmp.Or(v.Message, fmt.Sprintf("exited with code %d", v.ExitCode))
		return !v.Final
	}
	return false
}

func markNotRun(record *result.Attempt, message string, cause error) {
	record.Status, record.Cause, record.Message = result.NotRun, "", message
	if stop, ok := errors.AsType[SignalError](cause); ok {
		record.Signal, record.ExitCode = int(stop.Signal), result.ExitSignalBase+int(stop.Signal)
	}
}

// hearStop lets a stop signal that has reached this process take effect before a test is judged.
// The test may have had it too, and exited 0.
func hearStop(ctx context.Context, job Job) {
	const patience = time.Second
	if proc.StopHasArrived() {
		select {
		case <-ctx.Done():
		case <-job.StopStarting.Done():
		case <-time.After(patience):
		}
	}
}
