package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/suite"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/result"
)

// pendingJobs returns a job for each configuration that has to run, and reports the others as cached.
func (s *Sweep) pendingJobs() (jobs []*job) {
	earlierFailures := 0
	s.session.Record.Update(func(r *result.Run) { r.Tests = slices.Grow(r.Tests, len(s.plan.items)) }) // growing by steps would hold two copies
	for _, it := range s.plan.items {
		var row ledger.Row
		rows := s.rowsOf(it)
		if rows != nil {
			row = s.deciding(rows)
		}
		if rows == nil || s.RetryFailed && row.Status.IsFailure() {
			jobs = append(jobs, &job{item: it, stage: ledger.Run, launches: []launch{{values: it.values}}})
			continue
		}
		test := result.Test{Name: it.name, Status: row.Status, Cached: true, Simulated: s.pool.Host.Simulated}
		if row.Status != result.Passed {
			test.Message = fmt.Sprintf("%s, in an earlier run: %s", row.Stage, row.Message)
		}
		if s.session.Record.Add(test); row.Status.IsFailure() {
			earlierFailures++
		}
	}
	s.earlier = len(s.plan.items) - len(jobs)
	s.announce()
	if earlierFailures > 0 {
		s.console.Printf("%s failed in an earlier run; --retry-failed runs such rows again", console.Count(earlierFailures, "row"))
	}
	return jobs
}

func (s *Sweep) announce() {
	total := len(s.plan.items)
	line := console.Count(total, "configuration")
	if s.NumShards > 0 {
		line = fmt.Sprintf("shard %d of %d: %s of %d", s.RunShard, s.NumShards, line, s.plan.all)
	}
	if s.plan.merged > 0 {
		line += fmt.Sprintf(" (%s left out)", console.Count(s.plan.merged, "repeat"))
	}
	if s.earlier > 0 {
		line += fmt.Sprintf(", %d already in %s", s.earlier, s.Out)
	}
	s.console.Printf("%s; %d to run on %s", line, total-s.earlier, console.Count(len(s.pool.Devices), s.pool.Devices[0].Arch+" GPU"))
}

// runJobs takes jobs through their stages and writes their rows. It returns what cut them short, if anything did.
func (s *Sweep) runJobs(ctx context.Context, jobs []*job) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	tests := make([]*suite.Test, len(jobs))
	for i, j := range jobs {
		needs, why, err := s.session.Needs(config.Subject{Name: j.name})
		if err != nil {
			return err
		}
		j.device, j.timeout = s.pool.Devices[0], needs.Timeout
		needs.NoWiden, needs.Exclusive = true, needs.Exclusive || s.timed()
		if j.stage == ledger.Retime {
			needs.Timeout *= time.Duration(s.Retime * len(j.launches))
		}
		tests[i] = &suite.Test{Name: s.reportName(j), Index: i, Needs: needs, Why: why, Extra: j.stage != ledger.Run}
	}
	options := suite.Options{KeepOrder: true, Draw: true, Workers: s.runsAtOnce(), Stages: &suite.Stages{
		Preparers: s.CompileJobs, Ahead: s.Ahead, Explain: explain, Witness: s.witness,
		Prepare: func(ctx context.Context, t *suite.Test) *result.Attempt { return s.compile(ctx, jobs[t.Index]) },
		Check: func(ctx context.Context, t *suite.Test, ran result.Attempt) *result.Attempt {
			return s.verify(ctx, jobs[t.Index], ran)
		},
	}}
	if s.commands.compile == nil {
		options.Stages.Preparers = 1 // which keeps the input's order
	}
	if s.FailFast {
		options.MaxFailures = 1
	}
	list, err := suite.New(s.session, tests, options)
	if err != nil {
		return err
	}
	var writing sync.Mutex
	var fault error // after a failed write the file may end in a torn row, and nothing more may be added
	stopped := list.Run(ctx, func(_ context.Context, t *suite.Test, run func(runner.Job) result.Test) {
		j := jobs[t.Index]
		defer j.discard()
		test := run(s.onGPU(j))
		writing.Lock()
		defer writing.Unlock()
		switch {
		case test.Status == result.Infrastructure: // not the configuration's fault, so it earns no row
			stop(errors.New(test.Deciding().Message))
		case test.Status != result.NotRun && len(test.Attempts) > 0 && fault == nil:
			if fault = s.record(j, test); fault != nil {
				stop(fault)
			}
		}
	})
	if errors.Is(stopped, suite.ErrMaxFailures) {
		stopped = errors.New("stopped at the first failure, as --fail-fast asks")
	}
	return cmp.Or(fault, context.Cause(ctx), stopped)
}

func (j *job) discard() {
	for _, l := range j.launches {
		if l.dir != "" {
			removeTree(l.dir)
		}
	}
	j.launches, j.rows = nil, nil
}

func (s *Sweep) reportName(j *job) string {
	if j.stage == ledger.Run {
		return j.name
	}
	return s.session.Record.Unique(fmt.Sprintf("%s (%s)", s.input.name(j.contenders[0].row.Values), j.stage))
}
