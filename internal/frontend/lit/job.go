package lit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/suite"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// job takes one test from the suite to lit's display.
type job struct {
	*conversation
	test   *test
	listed *suite.Test
	env    environ.Env
	worker *worker
	// showPending prints the last failed attempt's output now, or with false never, unless it is out already.
	showPending func(show bool)
}

func (c *conversation) perform(ctx context.Context, listed *suite.Test, run func(runner.Job) result.Test) {
	own := c.selection.Tests[listed.Index]
	j := &job{conversation: c, test: own, listed: listed, env: c.selection.Environments[own.Environment], showPending: func(bool) {}}
	var err error
	j.worker, err = c.takeWorker(ctx) // now, so that forking costs no time under the lease
	test := run(runner.Job{
		Name: c.jobName(own), Env: j.env,
		Execute: func(ctx context.Context, attempt runner.Attempt) runner.Verdict {
			if err == nil && j.worker.spent {
				j.worker, err = c.takeWorker(ctx)
			}
			if err != nil {
				return runner.Verdict{Outcome: proc.Outcome{Err: err, Stopped: ctx.Err() != nil}}
			}
			return j.execute(ctx, attempt)
		},
	})
	j.showPending(false)
	if j.worker != nil {
		c.putWorker(j.worker)
	}
	j.tellLit(test)
}

// execute runs one attempt in the worker. None of its processes is left when it returns.
func (j *job) execute(ctx context.Context, attempt runner.Attempt) runner.Verdict {
	var outcome proc.Outcome
	j.showPending(true)
	ran, err := j.worker.run(ctx, request{j.listed.Index, changesBetween(j.env, attempt.Env), attempt.CPUs}, attempt.Lease)
	stopped := j.worker.spent
	switch {
	case err != nil:
		outcome.Signal, outcome.ExitCode = j.bury(j.worker), 1
		if outcome.Signal != 0 {
			outcome.ExitCode = result.ExitSignalBase + int(outcome.Signal)
		}
		if stopped = ctx.Err() != nil; !stopped {
			ran.output = fmt.Appendf(nil, "litshim: lit's worker was lost while it ran this test (%v)\n", err)
		}
	case stopped:
		_ = j.worker.channel.Close()
	case ran.Failure:
		outcome.ExitCode = 1
	}
	if outcome.Stopped = stopped || ran.Code == "TIMEOUT"; stopped {
		// What lit made of a test that was being killed is no verdict.
		ran = execution{output: ran.output}
	}
	kept := string(ran.output)
	if outcome == (proc.Outcome{}) {
		kept = result.CutMiddle(kept, maxPassOutput)
	}
	_, _ = attempt.Output.Write([]byte(kept))
	ran.label = fmt.Sprintf("%s failed %s", console.Printable(j.listed.Name), attempt.Place())
	if stopped && errors.Is(context.Cause(ctx), runner.ErrOutOfTime) || !stopped && outcome.ExitCode != 0 {
		j.showFailure(ran)
	}
	return verdictOf(outcome, ran, attempt, j.test.Googletest)
}

// showFailure prints a failed attempt's output. Where lit prints failures itself, it does so only if
// the verdict is slow in coming, or the attempt turns out not to be the last.
func (j *job) showFailure(ran execution) {
	const verdictPatience = 500 * time.Millisecond
	show := func() { j.Console.Printf("%s:\n%s", ran.label, strings.TrimRight(string(ran.output), "\n")) }
	switch {
	case j.selection.Quiet:
	case !j.selection.ShowsFailures:
		show()
	default:
		pending := time.AfterFunc(verdictPatience, show)
		j.showPending = func(now bool) {
			if pending.Stop() && now {
				show()
			}
		}
	}
}
