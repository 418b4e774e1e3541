package worker_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/python"
	"gpushard/internal/engine/worker"
	"gpushard/internal/host/proc"
)

// tool forks workers whose tests are Python expressions. It answers any other message with its own process ID.
const tool = `
import os, subprocess, time
from gpushard_hooks.channel import inherited
from gpushard_hooks.fork import fork_worker

def serve(channel):
    while True:
        request = channel.receive()
        channel.send("ran", eval(request.body))

channel = inherited()
while True:
    message = channel.receive()
    if message.kind == "fork":
        fork_worker(channel, message, serve)
    else:
        channel.send("ran", os.getpid())
`

func TestMain(m *testing.M) {
	proc.SuperviseIfAsked()
	os.Exit(m.Run())
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func toolCommand(t *testing.T) proc.Command {
	t.Parallel()
	dir := t.TempDir()
	if err := python.Install(dir, ""); err != nil {
		t.Fatal(err)
	}
	return proc.Command{Args: []string{"python3", "-c", tool}, Env: environ.Env(os.Environ()).With("PYTHONPATH", dir)}
}

func newPool(t *testing.T) *worker.Pool {
	command := toolCommand(t)
	conn, theirs, err := proc.SocketPair()
	channel := worker.NewChannel(must(conn, err)(t))
	process := exec.Command(command.Args[0], command.Args[1:]...)
	process.Env, process.ExtraFiles = command.Env.With("GPUSHARD_CHANNEL", "3"), []*os.File{theirs}
	must(0, process.Start())(t)
	pool := &worker.Pool{New: func(ctx context.Context) (*worker.Worker, error) { return worker.Fork(ctx, channel) }}
	t.Cleanup(func() { pool.Close(); channel.Close(); _, _ = theirs.Close(), process.Wait() })
	return pool
}

// run returns the test's value, if it is a number.
func run(ctx context.Context, t *testing.T, pool *worker.Pool, test string) (value int, reply worker.Reply, outcome proc.Outcome) {
	t.Helper()
	w := must(pool.Take(t.Context()))(t)
	defer pool.Put(w)
	reply, outcome = w.RunTest(ctx, test, nil)
	_ = reply.Decode(&value)
	return value, reply, outcome
}

func TestAStartedWorkerAnswersUntilItIsStopped(t *testing.T) {
	w := must(worker.Start(toolCommand(t)))(t)
	var pid int
	must(0, w.Send(t.Context(), "hello", nil))(t)
	must(0, must(w.Receive(t.Context()))(t).Decode(&pid))(t)
	outcome := w.Stop()
	if _, err := w.Receive(t.Context()); outcome.Signal != syscall.SIGKILL || !w.Ended() || !worker.HungUp(err) || syscall.Kill(pid, 0) == nil {
		t.Errorf("process %d ended with %+v, and its channel with %v", pid, outcome, err)
	}
}

func TestACommandThatCannotStartIsAWorkerThatEnds(t *testing.T) {
	w := must(worker.Start(proc.Command{Args: []string{"no-such-program"}}))(t)
	if _, err := w.Receive(t.Context()); err == nil || w.Wait(t.Context()).ExitCode != 127 {
		t.Errorf("got %v and %+v", err, w.Stop())
	}
}

func TestAWorkerIsKeptUntilItDies(t *testing.T) {
	pool := newPool(t)
	first, _, _ := run(t.Context(), t, pool, "os.getpid()")
	again, _, _ := run(t.Context(), t, pool, "os.getpid()")
	_, reply, crash := run(t.Context(), t, pool, "os.kill(os.getpid(), 9)")
	next, _, outcome := run(t.Context(), t, pool, "os.getpid()")
	if first != again || next == first || outcome != (proc.Outcome{}) {
		t.Errorf("the workers were %d, %d and %d: %+v", first, again, next, outcome)
	}
	if crash.Signal != syscall.SIGKILL || crash.Stopped || !strings.Contains(reply.Note, "lost") {
		t.Errorf("the crash gave %+v and %q", crash, reply.Note)
	}
}

func TestATestsOrphansAreGoneWhenItEnds(t *testing.T) {
	const test = `int(subprocess.check_output("setsid sleep 600 & echo $!", shell=True))`
	orphan, reply, outcome := run(t.Context(), t, newPool(t), test)
	if orphan == 0 || syscall.Kill(orphan, 0) == nil || outcome != (proc.Outcome{}) || !strings.Contains(reply.Note, "output open") {
		t.Errorf("process %d: %+v, %q", orphan, outcome, reply.Note)
	}
}

func TestAWorkerCanAskForItsTestToBeKilledOrTimed(t *testing.T) {
	pool := newPool(t)
	code, _, outcome := run(t.Context(), t, pool, `[sleep := subprocess.Popen(["sleep", "600"]), channel.send("kill"), sleep.wait()][2]`)
	if code != -int(syscall.SIGKILL) || outcome != (proc.Outcome{}) {
		t.Errorf("kill: got %d and %+v", code, outcome)
	}
	if _, _, outcome = run(t.Context(), t, pool, `[channel.send("timer", 0), time.sleep(600)]`); !outcome.Stopped {
		t.Errorf("timer: got %+v", outcome)
	}
}

func TestALeaseIsHeldUntilTheNextTestOrTheWorkersEnd(t *testing.T) {
	w, path := must(newPool(t).Take(t.Context()))(t), t.TempDir()
	isFree := func() bool {
		file := must(os.Open(path))(t)
		defer file.Close()
		defer func() { _ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) }()
		return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil
	}
	for _, end := range []func(){func() { w.RunTest(t.Context(), "0", nil) }, func() { w.Stop() }} {
		lease := must(os.Open(path))(t)
		must(0, syscall.Flock(int(lease.Fd()), syscall.LOCK_EX))(t)
		w.RunTest(t.Context(), "os.close(request.descriptors[0])", lease)
		if must(0, lease.Close())(t); isFree() {
			t.Fatal("the lease ended with the worker's own copy")
		}
		for end(); !isFree(); {
			time.Sleep(time.Millisecond)
		}
	}
}

func TestAChildOfATestsThreadIsGoneWhenItEnds(t *testing.T) {
	const test = `[threads := __import__("concurrent.futures").futures.ThreadPoolExecutor(), globals().update(kept=threads),
		threads.submit(subprocess.Popen, ["sleep", "600"]).result().pid][2]`
	child, _, outcome := run(t.Context(), t, newPool(t), test)
	if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", child)); child == 0 || strings.Contains(string(status), "sleeping") || outcome != (proc.Outcome{}) {
		t.Errorf("process %d: %+v\n%s", child, outcome, status)
	}
}
