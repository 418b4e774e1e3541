package lit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/runner"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// job takes one test from the queue to lit's display and the record.
type job struct {
	*session
	test    *test
	updates chan<- func(*queue)
	// A job asks for its lease after turn closes, and calls passTurn once it has its place in line.
	// Jobs that started together would otherwise get their GPUs in any order.
	turn     <-chan struct{}
	passTurn func()
	waiting  bool

	worker *worker
	// showPending prints the last failed attempt's output now, or with false never, unless it is out already.
	showPending func(show bool)
}

func (j *job) run(ctx context.Context) {
	j.showPending = func(bool) {}
	var err error
	j.worker, err = j.takeWorker(ctx) // now, so that forking costs no time under the lease
	if j.turn != nil {
		j.monitor.place(j.test, "waiting for a GPU")
		<-j.turn
	}
	test := j.runner.Run(ctx, runner.Job{
		Name: j.test.jobName, Env: j.test.env, Needs: j.test.needs, Quiet: true,
		Waiting: func() { j.setWaiting(true) },
		Execute: func(ctx context.Context, attempt runner.Attempt) runner.Verdict {
			j.setWaiting(false)
			if err == nil && j.worker.spent {
				j.worker, err = j.takeWorker(ctx)
			}
			if err != nil {
				return runner.Verdict{Outcome: proc.Outcome{Err: err, Stopped: ctx.Err() != nil}}
			}
			return j.execute(ctx, attempt)
		},
	})
	j.setWaiting(false)
	j.showPending(false)
	if j.worker != nil {
		j.putWorker(j.worker)
	}
	test.Name = j.test.Name
	j.finish(ctx, test)
	j.updates <- func(q *queue) { q.finish(j.test) }
}

// setWaiting lends out the job's core while it is in line for a GPU. In line or past it, the job has
// its place, so the next may go.
func (j *job) setWaiting(waiting bool) {
	j.passTurn()
	if waiting == j.waiting {
		return
	}
	change := -1
	if j.waiting = waiting; waiting {
		change = 1
	}
	j.updates <- func(q *queue) { q.blocked += change }
}

// execute runs one attempt in the worker. None of its processes is left when it returns.
func (j *job) execute(ctx context.Context, attempt runner.Attempt) runner.Verdict {
	var outcome proc.Outcome
	j.showPending(true)
	place := "on the CPU"
	if len(attempt.Devices) > 0 {
		place = "on GPU " + gpu.Indices(attempt.Devices)
	}
	j.monitor.place(j.test, place)
	defer j.monitor.place(j.test, "waiting for a GPU")

	ran, err := j.worker.run(ctx, request{j.test.index, changesBetween(j.test.env, attempt.Env), attempt.CPUs}, attempt.Lease)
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
	ran.label = fmt.Sprintf("%s failed %s", console.Printable(j.test.Name), place)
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
