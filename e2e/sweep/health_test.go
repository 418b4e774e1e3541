package sweep_test

import (
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

func TestRetriesAndWorkaroundsApplyToTheRun(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", map[string]string{"gpushard.toml": `
[[workaround]]
name = "slow-path"
match = "n=2"
env = { SLOW = "yes" }
reason = "the fast path hangs"
expires = 2999-01-01
`})
	w.sweep("--grid", "n=1,2,77", "--retries", "1", "--not-applicable", "77", "--metric", `t=(\d+)`, "--compile", "echo compile {n} >>log",
		"--run", `echo run {n} $SLOW >>log; test -e {n} && echo t=5 || { echo t=1; touch {n}; exit {n}; }`).Want(t, 0, "2 flaky")
	w.want(w.lines("log"), "compile 1", "compile 2", "compile 77", "run 1", "run 1", "run 2 yes", "run 2 yes", "run 77")
	w.want(w.rows("n", "status", "metric"), "1 passed 5", "2 passed 5", "77 not_applicable")
}

func TestNoGPUMeansNoRow(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	holder := w.start("--grid", "n=1", "--run", "echo >holding; sleep 600", "--out", "holder.tsv", "--report-dir", "holder")
	w.await("the GPU is taken", func() bool { return w.read("holding") != "" })
	args := []string{"--grid", "n=1,2,3", "--run", "true {n}"}
	w.sweep(append(args, "--wait", "100ms")...).Want(t, 1, "gave up")
	w.want(w.rows("n"))
	_ = holder.Process.Kill()
	w.sweep(args...).Want(t, 0, "3 passed")
}

func TestAFailedWriteStopsTheSweepAndResumes(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	long := strings.Repeat("x", 20<<10)
	args := []string{"--grid", "n=1,2,3,4,5", "--grid", "text=" + long, "--run", "true {n}"}
	limited := append([]string{"bash", "-c", `ulimit -f 64; exec "$@"`, "bash"}, sweepArgs(args)...)
	harness.Run(t, w.dir, w.env, limited...).Want(t, 1, "cannot record a result")
	w.sweep(args...).Want(t, 0, "unfinished last row", "5 passed (3 cached)")
	w.want(w.rows("n"), "1", "2", "3", "4", "5")
}

func TestAFaultedRunIsMeasuredOnAnotherGPU(t *testing.T) {
	w := newWorkspace(t, "2xgfx942", nil)
	w.sweep("--grid", "n=1", "--metric", `t=(\d+)`, "--compile", "echo {n} >>log", "--run", `test -e sick && echo t=5 && exit
		echo $GPUSHARD_LEASED_GPUS >sick; echo t=1; echo "HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang"; kill -ABRT $$`,
	).Want(t, 0, "retrying on another GPU")
	w.want(w.lines("log"), "1")
	w.want(w.rows("status", "metric"), "passed 5")
	if gpu := w.rows("gpu")[0]; gpu == w.lines("sick")[0] {
		t.Errorf("the row names GPU %s, which faulted", gpu)
	}
}
