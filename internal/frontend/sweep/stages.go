package sweep

import (
	"context"
	"os"
	"slices"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/runner"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// job is what one lease is taken for: a configuration's run, the timing of a problem's contenders,
// or the check of its winner. Its item decides its needs and workarounds.
type job struct {
	item
	// stage is ledger.Run, ledger.Retime or ledger.Confirm.
	stage ledger.Stage
	// contenders are the rows that a job of the last two stages replaces.
	contenders []contender
	// launches are the commands to compile and run: one for each contender, or a driver's for all.
	launches []launch
	// current is the index of the launch that was started last, and so the one that failed.
	current int
	device  gpu.Device
	// timeout is for each command that the job runs under its lease.
	timeout time.Duration
	// rows are what the latest attempt measured, and finished reports that its commands all ended well.
	rows     []ledger.Row
	finished bool
}

type launch struct {
	values []string
	dir    string
}

// compile returns the attempt that keeps a job from running, if one does.
func (s *Sweep) compile(ctx context.Context, j *job) *result.Attempt {
	for j.current = range j.launches {
		l := &j.launches[j.current]
		if s.commands.useDir {
			var err error
			if l.dir, err = os.MkdirTemp(s.workDir, ""); err != nil {
				return new(runner.Unstarted(time.Now(), err))
			}
		}
		if s.commands.compile == nil {
			continue
		}
		command, err := s.command(s.commands.compile, s.input.fill(l.values, j.device, l.dir), proc.Command{Env: s.hiddenEnv})
		if err != nil {
			return new(runner.Unstarted(time.Now(), err))
		}
		// A compile must not take a CPU from a run that holds a GPU.
		command.Args = slices.Concat(s.nice, command.Args)
		if attempt := s.runOnCPU(ctx, ledger.Compile, command, s.CompileTimeout); attempt.Status != result.Passed {
			return &attempt
		}
	}
	return nil
}

func (s *Sweep) onGPU(j *job) runner.Job {
	return runner.Job{
		Name: j.name, Env: s.session.Env, Timed: s.timed() && j.stage != ledger.Confirm,
		Execute: func(ctx context.Context, attempt runner.Attempt) runner.Verdict {
			if j.rows, j.finished = nil, false; len(attempt.Devices) > 0 {
				j.device = attempt.Devices[0]
			}
			switch j.stage {
			case ledger.Retime:
				return s.retime(ctx, j, attempt)
			case ledger.Confirm:
				return s.confirm(ctx, j, attempt)
			}
			verdict, matches := s.measure(ctx, j, attempt)
			for _, match := range matches {
				j.rows = append(j.rows, s.rowOf(j, match))
			}
			return s.judgeResults(j, verdict)
		},
	}
}

// verify returns the attempt that fails a run which passed, if one does.
func (s *Sweep) verify(ctx context.Context, j *job, ran result.Attempt) *result.Attempt {
	if s.commands.verify == nil || j.stage != ledger.Run {
		return nil
	}
	held, err := s.session.Runner.HoldNode(ctx, "verify "+console.Printable(j.name), j.device.NUMANode)
	if err != nil {
		return new(runner.Unstarted(time.Now(), err))
	}
	defer held.Release()
	command, err := s.command(s.commands.verify, s.input.fill(j.values, j.device, j.launches[0].dir), proc.Command{Env: s.hiddenEnv, Hold: held.File()})
	if err != nil {
		return new(runner.Unstarted(time.Now(), err))
	}
	if s.timed() && s.pool.Host.Simulated == "" {
		// Holding one node is no use if the work spreads to those where timed runs go on.
		command.CPUs, _ = gpu.NodeCPUs(j.device.NUMANode) // an unknown node leaves it unbound
	}
	attempt := s.runOnCPU(ctx, ledger.Verify, command, s.VerifyTimeout)
	if attempt.Status == result.Passed {
		return nil
	}
	attempt.GPUs = ran.GPUs // so that it is filed under the GPU that computed the result
	return &attempt
}
