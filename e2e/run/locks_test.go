package run_test

import (
	"fmt"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

// alone fails if another test that names the same lock is running.
func alone(lock string) string {
	return fmt.Sprintf("mkdir %[1]s && sleep 0.02 && rmdir %[1]s", lock)
}

func TestLocksKeepTestsApartWithoutDeadlock(t *testing.T) {
	h := newHost(t, "2xgfx942")
	callers := []string{
		"--locks=a -- sh -c '" + alone("a") + "'",
		"--locks=b,a --count=all -- sh -c '" + alone("a") + " && " + alone("b") + "'",
		"--locks=a,b --count=0 -- sh -c '" + alone("b") + " && " + alone("a") + "'",
		// It has the GPUs first, and the others may have the lock first.
		"--count=all -- gpushard run --locks=b -- sh -c '" + alone("b") + "'",
		// The inner one would otherwise wait for the outer.
		"--locks=a -- gpushard run --locks=a -- sh -c '" + alone("a") + "'",
	}
	script := strings.Repeat("{ gpushard run "+strings.Join(callers, " || touch failed; } & { gpushard run ")+" || touch failed; } & ", 4)
	harness.Run(t, h.dir, h.env.With("GPUSHARD_WAIT", "2m"), "sh", "-c", script+"wait; test ! -e failed").Want(t, 0)
}

func TestAWaiterForALockNamesItsHolderAndHoldsNoGPU(t *testing.T) {
	h := newHost(t, "1xgfx942")
	run := func(args ...string) harness.Result {
		return harness.Run(t, h.dir, h.env, append([]string{"gpushard", "run"}, args...)...)
	}
	harness.Hold(t, harness.Command(t, h.dir, h.env, "gpushard", "run", "--name=server", "--count=0", "--locks=port", "--", "sh", "-c", "echo; read line"))
	run("--locks=port", "--wait=200ms", "--", "true").Want(t, 125, "the lock port", "held by server")
	run("--locks=two words", "--", "true").Want(t, 125, "not a name for a lock")

	waiter := harness.Command(t, h.dir, h.env, "sh", "-c", "exec gpushard run --exclusive --locks=port -- true 2>&1")
	harness.Hold(t, waiter) // it says that it waits
	defer func() { _ = waiter.Process.Kill() }()
	run("--exclusive", "--locks=other", "--wait=1m", "--", "true").Want(t, 0)
}
