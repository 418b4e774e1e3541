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
	"gpushard/internal/engine/worker"
	"gpushard/internal/host/proc"
	"gpushard/internal/host/usage"
	"gpushard/internal/result"
)

// job takes one test from the suite to lit's display.
type job struct {
	*conversation
	test   *test
	listed *suite.Test
	env    environ.Env
	worker *worker.Worker
	// showPending prints the last failed attempt's output now, or with false never, unless it is out already.
	showPending func(show bool)
}

func (c *conversation) perform(ctx context.Context, listed *suite.Test, run func(runner.Job) result.Test) {
	own := c.selection.Tests[listed.Index]
	j := &job{conversation: c, test: own, listed: listed, env: c.selection.Environments[own.Environment], showPending: func(bool) {}}
	var err error
	j.worker, err = c.workers.Take(ctx) // now, so that forking costs no time under the lease
	test := run(runner.Job{
		Name: c.jobName(own), Tags: own.Features, Env: j.env,
		Execute: func(ctx context.Context, attempt runner.Attempt) runner.Verdict {
			if err == nil && j.worker.Ended() {
				j.worker.Stop()
				j.worker, err = c.workers.Take(ctx)
			}
			if err != nil {
				return runner.Verdict{Outcome: proc.Outcome{Err: err, Stopped: ctx.Err() != nil}}
			}
			return j.execute(ctx, attempt)
		},
	})
	j.showPending(false)
	c.workers.Put(j.worker)
	j.tellLit(test)
}

// execute runs one attempt in the worker. None of its processes is left when it returns.
func (j *job) execute(ctx context.Context, attempt runner.Attempt) runner.Verdict {
	j.showPending(true)
	attempt.Follow(j.worker.Root(), usage.Launcher)
	ran, outcome := runIn(ctx, j.worker, request{j.listed.Index, worker.ChangesBetween(j.env, attempt.Env), attempt.CPUs}, attempt.Lease)
	// When lit dies its workers are killed, and their end can be seen first. That is no fault of the test's.
	if ran.Code == "" && !outcome.Stopped && j.channel.HasHungUp() {
		<-j.closed
		outcome.Stopped = true
	}
	_, _ = fmt.Fprintln(attempt.Unkept, ran.Unshown)
	kept := string(ran.output)
	if outcome == (proc.Outcome{}) && len(kept) > maxPassOutput {
		_, _ = attempt.Unkept.Write(ran.output)
		kept = result.CutMiddle(kept, maxPassOutput)
	}
	_, _ = attempt.Output.Write([]byte(kept))
	ran.label = fmt.Sprintf("%s failed %s", console.Printable(j.listed.Name), attempt.Place())
	if outcome.ExitCode != 0 && (ctx.Err() == nil || errors.Is(context.Cause(ctx), runner.ErrOutOfTime)) {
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
