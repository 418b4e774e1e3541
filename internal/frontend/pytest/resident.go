package pytest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/worker"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/proc"
)

const (
	// bootstrap takes the module path from its arguments, so that nothing in the working directory hides a module.
	bootstrap = "import sys; sys.path[:] = sys.argv[1:]; from gpushard_hooks.pytest import worker; worker.main()"
	// usualPatience bounds a worker's start and its last teardown when there is no --timeout.
	usualPatience = 10 * time.Minute
	// A start may also take slowStartFactor times as long as the controller's collection did.
	slowStartFactor = 10
	// leavingPatience bounds the last teardown of a worker that is poisoned, or whose run was interrupted.
	leavingPatience = 5 * time.Second
	// After maxFailedStarts in a row, a worker's items fail without another try.
	maxFailedStarts = 2
)

var errStuck = errors.New("gave up waiting")

// resident is one place in the crew, and the worker process that fills it now.
type resident struct {
	*conversation
	number int

	process *worker.Worker
	logs    *logs
	port    int
	// gpus and wholePool are what the last process was given.
	gpus      string
	wholePool bool
	// startFailure is the verdict on the next item while there is no process.
	startFailure execution
	failedStarts int
	// left says what its earlier processes may have left alive.
	left proc.Outcome
	history
}

// history is what has happened in a worker process.
type history struct {
	// last is the index of the last item that it ran, if ran is above 0.
	ran, last int
	hasIDs    bool
	// failed says that an item failed. contextWasSound says that a check after the last found no fault.
	failed, contextWasSound, poisoned bool
	// It has run the tests of group that come before nextInGroup, in order.
	group       *group
	nextInGroup int
}

// Up reports whether the process is there.
func (r *resident) Up() bool { return r.process != nil && !r.process.Ended() }

// Start starts a worker, and waits until it has collected.
func (r *resident) Start(ctx context.Context, attempt runner.Attempt) {
	if r.Up() {
		return
	}
	r.reportIdleDeath()
	r.kill()
	gpus := gpu.Indices(attempt.Devices)
	if r.gpus != gpus {
		r.gpus, r.failedStarts = gpus, 0
	}
	if r.failedStarts >= maxFailedStarts {
		return
	}
	r.wholePool, r.history = len(attempt.Devices) == len(r.Runner.Pool().Devices), history{}
	if err := r.spawn(attempt); err != nil {
		r.kill()
		r.startFailure = execution{verdict: runner.Verdict{Outcome: proc.Outcome{Err: fmt.Errorf("cannot start a worker: %w", err)}}}
		return
	}
	starting, cancel := r.limitStart(ctx)
	defer cancel(nil)
	var ready struct {
		PID      int
		Captures []int
	}
	m, err := r.process.Receive(starting)
	if err == nil && m.Kind == "ready" && m.Decode(&ready) == nil {
		r.logs.take() // the controller has shown the same
		r.logs.openCaptures(ready.PID, ready.Captures)
		r.failedStarts = 0
		return
	}
	r.startFailure = r.lost(starting, nil, "before it had collected")
	r.startFailure.Missing, r.startFailure.unstarted = true, true
	if ctx.Err() == nil {
		r.failedStarts++
	}
}

func (r *resident) spawn(attempt runner.Attempt) (err error) {
	if r.logs, err = newLogs(r.hook.Dir); err != nil {
		return err
	}
	env, err := r.withFreePort(attempt.Env)
	if err != nil {
		return err
	}
	r.process, err = worker.Start(proc.Command{
		Args: slices.Concat(r.Python, []string{"-c", bootstrap, r.hook.Dir}, r.Path), Env: env, Dir: r.Dir,
		Stdout: r.logs.out.file, Stderr: r.logs.err.file, Hold: attempt.Lease, CPUs: attempt.CPUs,
	})
	if err == nil { // a worker that cannot be told is reported by how it ends
		_ = r.process.Send(r.ctx, "launch", map[string]any{
			"launch": r.launch, "number": r.number, "serial": r.workers.Add(1), "whole_pool": r.wholePool,
		})
	}
	return err
}

// withFreePort gives torch.distributed a port that no other worker has.
func (r *resident) withFreePort(env environ.Env) (environ.Env, error) {
	for !env.Has("MASTER_PORT") {
		listener, err := net.Listen("tcp", ":0")
		if err != nil {
			return nil, fmt.Errorf("cannot find a free MASTER_PORT: %w", err)
		}
		port := listener.Addr().(*net.TCPAddr).Port
		_ = listener.Close()
		if _, taken := r.ports.LoadOrStore(port, true); !taken {
			r.port, env = port, env.With("MASTER_PORT", strconv.Itoa(port))
		}
	}
	return env, nil
}

// limitStart ends a start that takes far longer than the controller's collection did.
func (r *resident) limitStart(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-ctx.Done():
			return
		case <-r.planned:
		}
		select {
		case <-ctx.Done():
		case <-time.After(r.patience() + slowStartFactor*r.collectionTime):
			cancel(errStuck)
		}
	}()
	return ctx, cancel
}

func (r *resident) patience() time.Duration {
	return cmp.Or(r.Settings.Timeout, usualPatience) + leavingPatience
}

// Stop has the worker tear down its fixtures and exit. What fails then would have failed a plain run.
func (r *resident) Stop() (left proc.Outcome) {
	if !r.Up() {
		r.reportIdleDeath()
	} else if r.ran > 0 || r.ctx.Err() == nil {
		r.quit()
	}
	r.kill()
	left, r.left = r.left, proc.Outcome{}
	return left
}

func (r *resident) quit() {
	patience := r.patience()
	if r.poisoned {
		patience = leavingPatience
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), patience, errStuck)
	defer cancel()
	defer context.AfterFunc(r.Context, func() { time.AfterFunc(leavingPatience, cancel) })()

	bye := struct {
		ExpectedCode int `json:"expected_code"`
	}{-1}
	for err := r.process.Send(ctx, "quit", nil); err == nil; {
		var m worker.Message
		switch m, err = r.process.Receive(ctx); {
		case m.Kind == "teardown-failed" && !r.poisoned:
			r.teardownFailed(m)
		case m.Kind == "bye" && m.Decode(&bye) == nil && len(m.Blobs) == 1:
			_ = r.channel.Send("worker-done", map[string]int{"number": r.number}, m.Blobs[0]) // the controller may have gone
		}
	}
	// A conftest or plugin may forgive failures, and so exit with 0 where 1 was expected.
	if outcome := r.process.Wait(ctx); bye.ExpectedCode < 0 || outcome.ExitCode != bye.ExpectedCode && outcome.ExitCode != 0 {
		r.reportEnd(describeEnd(ctx, outcome))
	}
}

// reportIdleDeath is for a worker that died between items, as one does when ROCm aborts it for a
// kernel that an item left running. A plain run would have died too.
func (r *resident) reportIdleDeath() {
	if r.process != nil {
		r.reportEnd(describeEnd(context.Background(), r.process.Stop()))
	}
}

func (r *resident) reportEnd(how string) {
	if r.ran > 0 && !r.poisoned && r.Context.Err() == nil {
		out, errOut := r.logs.take()
		r.failLate(r.last, fmt.Sprintf("after its last item, the worker %s\n\n%s%s%s", how, r.logs.captured(), out, errOut))
	}
}

// kill leaves the resident with no process.
func (r *resident) kill() {
	if r.process != nil {
		outcome := r.process.Stop()
		r.left.Escaped, r.left.Unkillable = r.left.Escaped || outcome.Escaped, cmp.Or(r.left.Unkillable, outcome.Unkillable)
	}
	if r.logs != nil {
		r.logs.close()
	}
	r.ports.Delete(r.port)
	r.process, r.logs, r.port = nil, nil, 0
}
