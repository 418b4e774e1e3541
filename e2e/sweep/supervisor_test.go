package sweep_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

func TestCommandsShareASupervisorAndNothingElse(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	w.env = w.env.With("BYTES", "\xff\xfe")
	// Each run leaves a process in a new session, which the next must not find.
	w.sweep("--grid", "n=1,2,3", "--run", `set -e; echo $PPID >>supervisors; echo {n} "$BYTES" >>log
		test ! -e straggler || test ! -e /proc/$(cat straggler); setsid sleep 600 & echo $! >straggler`).Want(t, 0, "3 passed")
	w.want(w.lines("log"), "1 \xff\xfe", "2 \xff\xfe", "3 \xff\xfe")
	supervisors := slices.Compact(w.lines("supervisors"))
	if len(supervisors) != 1 {
		t.Fatalf("supervisors: %v, want one", supervisors)
	}
	if _, err := os.Stat("/proc/" + supervisors[0]); err == nil {
		t.Error("the supervisor outlived the sweep")
	}
}

func TestASupervisorsDeathStopsTheSweepWithNoRow(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	w.sweep("--grid", "n=1,2", "--run", "test {n} = 1 || { kill -KILL $PPID; sleep 600; }").Want(t, 1, "the process that supervised", "signal: killed")
	w.want(w.rows("n", "status"), "1 passed")
}

func TestWhatOutlivesItsSupervisorKeepsTheGPU(t *testing.T) {
	// With the lease's variable it would be found and killed.
	w := newWorkspace(t, "1xgfx942", nil)
	w.sweep("--grid", "n=1", "--run", `mkfifo gone end; setsid env -u GPUSHARD_LEASE sh -c 'exec 3<>end; echo >gone; read line <&3' &
		read line <gone; kill -KILL $PPID # {n}`).Want(t, 1, "died")
	run := func(wait string) harness.Result {
		return harness.Run(t, w.dir, w.env, "gpushard", "run", "--wait", wait, "--", "true")
	}
	meanwhile := run("100ms")
	if err := os.WriteFile(filepath.Join(w.dir, "end"), []byte("\n"), 0); err != nil {
		t.Fatal(err)
	}
	meanwhile.Want(t, 125, "held by n=1")
	run("1m").Want(t, 0)
}

func TestARunCutOffFromItsLeaseDoesNotWaitForIt(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	// After exec, only the supervisor knows the lease.
	w.sweep("--grid", "n=1,2", "--run", "exec env -u GPUSHARD_LEASE gpushard run --wait=1m -- echo {n} 2>>log").Want(t, 1)
	if log := w.lines("log"); len(log) != 2 || slices.ContainsFunc(log, func(line string) bool { return !strings.Contains(line, "dropped GPUSHARD_LEASE") }) {
		t.Errorf("the inner wrappers said %q", log)
	}
}
