package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/suite"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/frontend/sweep/shell"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// command completes base, which has the environment, so that it runs a template.
func (s *Sweep) command(template *shell.Template, values []string, base proc.Command) (proc.Command, error) {
	script, env, err := template.Expand(values, base.Env)
	base.Args, base.Env = []string{s.shell, "-c", script}, env
	if template == s.commands.run && s.Results != "" && s.shell == "bash" {
		// A driver that died inside a pipeline would otherwise seem to have timed every candidate.
		base.Args = slices.Insert(base.Args, 1, "-o", "pipefail")
	}
	base.Supervised, base.Supervisors = true, &s.supervisors
	return base, err
}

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
		// The same signal may be on its way to the sweep, and no retry should start meanwhile.
		select {
		case <-ctx.Done():
			outcome.Stopped = true
		case <-time.After(suite.StopLag):
		}
	case syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGKILL, syscall.SIGSEGV:
		outcome.Signal = signal
	}
	return outcome, false
}

// runOnCPU runs a stage that has no lease, and so no health rules or retries.
func (s *Sweep) runOnCPU(ctx context.Context, stage ledger.Stage, command proc.Command, timeout time.Duration) result.Attempt {
	limited, cancel := within(ctx, timeout)
	defer cancel()
	output := result.NewCapture(result.BriefOutput)
	command.Stdout, command.Stderr = output, output
	start := time.Now()
	outcome, notApplicable := s.interpret(ctx, proc.Run(limited, command))
	attempt := result.Attempt{
		Group: string(stage), Queued: start, Start: start, End: time.Now(),
		ExitCode: outcome.ExitCode, Signal: int(outcome.Signal), Output: s.secrets.Hide(output.String()),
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

// textOf returns what a command prints on stdout.
func (s *Sweep) textOf(ctx context.Context, template *shell.Template, values []string, stdin *os.File, limit int) (string, error) {
	dir, err := os.MkdirTemp(s.workDir, "")
	if err != nil {
		return "", err
	}
	defer removeTree(dir)
	command, err := s.command(template, s.input.fill(values, s.pool.Devices[0], dir), proc.Command{Env: s.hiddenEnv, Stdin: stdin})
	if err != nil {
		return "", err
	}
	stdout, stderr := &boundedText{room: limit}, result.NewCapture(result.BriefOutput)
	command.Stdout, command.Stderr = stdout, stderr
	outcome := proc.Run(ctx, command)
	switch {
	case stdout.room < 0:
		return "", fmt.Errorf("it printed more than the limit of %d bytes", limit)
	case outcome.Stopped:
		return "", ctx.Err()
	case outcome.Err != nil:
		return "", outcome.Err
	case outcome.ExitCode != 0:
		return "", errors.New(explain(result.Attempt{Status: result.Failed, ExitCode: outcome.ExitCode, Output: s.secrets.Hide(stderr.String())}))
	}
	return stdout.text.String(), nil
}

// forEach calls do for each index below count, CompileJobs at a time, until it fails or ctx ends.
func (s *Sweep) forEach(ctx context.Context, count int, do func(context.Context, int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(s.CompileJobs)
	for i := 0; i < count && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return do(groupCtx, i) })
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

// within bounds ctx by a timeout, of which 0 is none.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, cmp.Or(timeout, math.MaxInt64))
}

// boundedText collects output, and fails rather than cut it.
type boundedText struct {
	text strings.Builder
	room int
}

func (b *boundedText) Write(data []byte) (int, error) {
	if b.room -= len(data); b.room < 0 {
		return 0, io.ErrShortWrite
	}
	return b.text.Write(data)
}
