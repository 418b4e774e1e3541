package sweep

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/runner"
	"gpushard/internal/format/metric"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/frontend/sweep/shell"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

var errFailFast = errors.New("stopped at the first failure, as --fail-fast asks")

// job is a configuration on its way through the stages. Its test is NotRun until it has a verdict.
type job struct {
	item
	index  int
	dir    string
	device gpu.Device
	test   result.Test
	row    ledger.Row
}

func (s *Sweep) newJob(index int) *job {
	it, device := s.plan.items[index], s.pool.Devices[0]
	return &job{
		item: it, index: index, device: device,
		test: result.Test{Name: it.name, Status: result.NotRun, Simulated: s.pool.Host.Simulated},
		row:  ledger.Row{Values: it.values, Arch: device.Arch, Recipe: s.recipe},
	}
}

// command completes base, which has the environment, so that it runs a template.
func (s *Sweep) command(template *shell.Template, values []string, base proc.Command) (proc.Command, error) {
	script, env, err := template.Expand(values, base.Env)
	base.Args, base.Env = []string{s.shell, "-c", script}, env
	base.Supervised, base.Supervisors = true, &s.supervisors
	return base, err
}

func (s *Sweep) compile(ctx context.Context, j *job) bool {
	var err error
	if j.dir, err = os.MkdirTemp(s.workDir, ""); err != nil {
		return s.giveUp(j, err)
	}
	if s.commands.compile == nil {
		return true
	}
	command, err := s.command(s.commands.compile, s.input.fill(j.values, j.device, j.dir), proc.Command{Env: s.hiddenEnv})
	if err != nil {
		return s.giveUp(j, err)
	}
	// A compile must not take a CPU from a run that holds a GPU.
	command.Args = slices.Concat(s.nice, command.Args)
	attempt := s.runOnCPU(ctx, command, s.CompileTimeout)
	if attempt.Status == result.Passed {
		return true
	}
	j.test.Attempts, j.row.Seconds = []result.Attempt{attempt}, attempt.Duration().Seconds()
	return s.conclude(ctx, j, ledger.Compile)
}

func (s *Sweep) run(ctx context.Context, j *job) bool {
	needs, err := s.settings.NeedsFor(j.name, s.env)
	if err != nil {
		return s.giveUp(j, err)
	}
	needs.Exclusive = needs.Exclusive || s.metric != nil
	var scanner *metric.Scanner
	j.test = s.runner.Run(ctx, runner.Job{
		Name: j.name, Env: s.env, Needs: needs, Timed: s.metric != nil, Quiet: true,
		Execute: func(ctx context.Context, attempt runner.Attempt) runner.Verdict {
			if len(attempt.Devices) > 0 {
				j.device = attempt.Devices[0]
			}
			command, err := s.command(s.commands.run, s.input.fill(j.values, j.device, j.dir), attempt.Command())
			if err != nil {
				return runner.Verdict{Outcome: proc.Outcome{Err: err}}
			}
			command.Stdout = attempt.Output
			if s.metric != nil {
				scanner = s.metric.NewScanner()
				command.Stdout = io.MultiWriter(attempt.Output, scanner)
			}
			command.Stderr = command.Stdout
			outcome, skip := s.interpret(ctx, proc.Run(ctx, command))
			verdict := runner.Verdict{Outcome: outcome}
			if skip {
				verdict.Status = result.Skipped
			} else if scanner != nil && outcome == (proc.Outcome{}) {
				if value, err := scanner.Value(); err != nil {
					verdict.Status, verdict.Message, verdict.Final = result.Failed, err.Error(), true
				} else {
					j.row.Metric = &value
				}
			}
			return verdict
		},
	})
	if len(j.test.Attempts) == 0 { // left out of a workaround's trial
		j.test.Status = result.NotRun
		return false
	}
	last := &j.test.Attempts[len(j.test.Attempts)-1]
	j.row.GPU, j.row.Seconds = gpuList(last.GPUs), last.Duration().Seconds()
	if j.test.Deciding().Status != result.Passed || s.commands.verify == nil {
		return s.conclude(ctx, j, ledger.Run)
	}
	j.test.Status = result.NotRun
	return true
}

func (s *Sweep) verify(ctx context.Context, j *job) bool {
	held, err := s.runner.HoldNode(ctx, "verify "+console.Printable(j.name), j.device.NUMANode)
	if err != nil {
		return ctx.Err() == nil && s.giveUp(j, err)
	}
	defer held.Release()
	command, err := s.command(s.commands.verify, s.input.fill(j.values, j.device, j.dir), proc.Command{Env: s.hiddenEnv, Hold: held.File()})
	if err != nil {
		return s.giveUp(j, err)
	}
	if s.metric != nil && s.pool.Host.Simulated == "" {
		// Holding one node is no use if the work spreads to those where timed runs go on.
		command.CPUs, _ = gpu.NodeCPUs(j.device.NUMANode) // an unknown node leaves it unbound
	}
	if verdict := s.runOnCPU(ctx, command, s.VerifyTimeout); verdict.Status != result.Passed {
		// The verdict goes on the run's attempt, so that it is filed under the GPU that computed the result.
		last := &j.test.Attempts[len(j.test.Attempts)-1]
		last.Status, last.Cause, last.Message = verdict.Status, verdict.Cause, verdict.Message
		last.ExitCode, last.Signal, last.Output = verdict.ExitCode, verdict.Signal, verdict.Output
	}
	return s.conclude(ctx, j, ledger.Verify)
}

// conclude gives a job the verdict of its attempts. It returns false, as the job goes no further.
func (s *Sweep) conclude(ctx context.Context, j *job, stage ledger.Stage) bool {
	deciding := j.test.Deciding()
	j.test.Status, j.row.Status, j.row.Stage = deciding.Status, deciding.Status, stage
	switch {
	case deciding.Status == result.NotRun || deciding.Status.IsFailure() && ctx.Err() != nil:
		// The stop may be why it failed, or have cost it a retry.
		j.test.Status = result.NotRun
	case deciding.Status == result.Infrastructure:
		s.giveUp(j, errors.New(deciding.Message))
	case deciding.Status != result.Passed:
		j.row.Message = explain(deciding)
		j.test.Message = fmt.Sprintf("%s: %s", stage, j.row.Message)
		if last := &j.test.Attempts[len(j.test.Attempts)-1]; last.Status == deciding.Status {
			last.Message = j.test.Message
		}
		if s.FailFast && deciding.Status.IsFailure() {
			s.stop(errFailFast)
		}
	case slices.ContainsFunc(j.test.Attempts, func(a result.Attempt) bool { return a.Status.IsFailure() }):
		j.test.Status, j.row.Message = result.Flaky, "passed after a retry"
	}
	return false
}

// giveUp stops the sweep for a fault that is not the configuration's, and so earns it no row.
func (s *Sweep) giveUp(j *job, reason error) bool {
	j.test.Status, j.test.Message = result.Infrastructure, reason.Error()
	if len(j.test.Attempts) == 0 {
		j.test.Attempts = []result.Attempt{runner.Unstarted(time.Now(), reason)}
	}
	s.stop(reason)
	return false
}

func gpuList(gpus []result.GPU) string {
	labels := make([]string, len(gpus))
	for i, g := range gpus {
		labels[i] = g.Label()
	}
	return strings.Join(labels, " ")
}
