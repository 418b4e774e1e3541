package sweep_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

func TestEachStatusAndStage(t *testing.T) {
	w := newWorkspace(t, "2xgfx942", map[string]string{"stage": `#!/bin/sh
case $2 in
$1-fail) echo "it broke" >&2; exit 3 ;;
$1-skip) exit 77 ;;
$1-crash) ulimit -c 0; kill -SEGV $$ ;;
$1-silent) exit 0 ;;
esac
echo "time: 1.5 ms"
`})
	w.sweep("--grid", "c=ok,compile-fail,compile-skip,compile-crash,run-fail,run-skip,run-crash,run-silent,verify-fail,verify-skip",
		"--compile", "./stage compile {c}", "--run", "./stage run {c} && true", "--verify", "./stage verify {c}",
		"--metric", `time: (\S+)`, "--not-applicable", "77").Want(t, 1, "6 failed", "3 skipped")
	w.want(w.rows("c", "status", "stage", "metric", "unit"),
		"ok passed verify 1.5 ms", "verify-fail failed verify 1.5 ms", "verify-skip not_applicable verify 1.5 ms",
		"compile-fail failed compile", "compile-skip not_applicable compile", "compile-crash crashed compile",
		"run-fail failed run", "run-skip not_applicable run", "run-crash crashed run", "run-silent failed run")
	for _, row := range w.rows("stage", "gpu") {
		if (row == "compile") != strings.HasPrefix(row, "compile") || row == "run" || row == "verify" {
			t.Errorf("stage and GPU are %q", row)
		}
	}
	if !slices.Contains(w.rows("c", "message"), "verify-fail exited with code 3: it broke") {
		t.Errorf("the messages are %q", w.rows("message"))
	}
	if !strings.Contains(w.read("report/shard-none.xml"), "it broke") {
		t.Error("the report lacks the compiler's output")
	}
}

func TestEachStageHasItsOwnTimeout(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	for _, test := range [][]string{
		{"compile", "--compile", "sleep 600", "--compile-timeout", "50ms", "--run", "true"},
		{"run", "--run", "sleep 600", "--timeout", "50ms"},
		{"verify", "--run", "true", "--verify", "sleep 600", "--verify-timeout", "50ms"},
	} {
		w.sweep(append(test[1:], "--grid", "n=1", "--if-changed", "rerun")...).Want(t, 1)
		w.want(w.rows("status", "stage"), "timed_out "+test[0])
	}
}

func TestOnlyTheRunSeesAGPU(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	show := ` "[$GPUSHARD_LEASED_GPUS]" {arch} {cus} {chiplets} $(ls {dir}) >>log; touch {dir}/{n}`
	w.sweep("--grid", "n=a,b", "--compile", "echo compile"+show, "--run", "echo run"+show, "--verify", "echo verify"+show).Want(t, 0)
	w.want(w.lines("log"), "compile [] gfx942 304 8", "compile [] gfx942 304 8",
		"run [0] gfx942 304 8 a", "run [0] gfx942 304 8 b", "verify [] gfx942 304 8 a", "verify [] gfx942 304 8 b")
	if left, _ := filepath.Glob(filepath.Join(w.dir, ".*")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestTimedRunsAreAloneAndVerifyHasTheNode(t *testing.T) {
	// The first two of four simulated GPUs share a node. A mkdir fails if another holder is there.
	w := newWorkspace(t, "4xgfx942", nil)
	w.sweep("--gpus", "0,1", "--jobs-per-gpu", "4", "--grid", "n=1,2,3,4,5,6,7,8,9,10", "--metric", `t=(\d+)`,
		"--run", `set -e; mkdir gpu$GPUSHARD_LEASED_GPUS; sleep 0.03; test ! -e verifying; rmdir gpu$GPUSHARD_LEASED_GPUS; echo t={n}`,
		"--verify", `set -e; mkdir verifying; sleep 0.03; test ! -e gpu0; test ! -e gpu1; rmdir verifying`).Want(t, 0, "10 passed")
}

func TestUntimedRunsShareAGPU(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	w.sweep("--jobs-per-gpu", "2", "--grid", "n=1,2", "--timeout", "60s",
		"--run", "touch {n}; until test -e 1 -a -e 2; do sleep 0.01; done").Want(t, 0)
}

func TestCompilesRunAheadABoundedDistance(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	// The first run ends only once three more are compiled, and then counts them.
	w.sweep("--grid", "n=1,2,3,4,5,6,7,8", "--ahead", "3", "--compile-jobs", "8", "--timeout", "60s", "--compile", "echo {n} >>compiled",
		"--run", `test -e seen || { until test $(wc -l <compiled) -ge 4; do sleep 0.01; done; sleep 0.2; wc -l <compiled >seen; }`).Want(t, 0)
	w.want(w.lines("seen"), "4")
}

func TestFailFast(t *testing.T) {
	w := newWorkspace(t, "1xgfx942", nil)
	w.sweep("--grid", "n=1,2,3,4,5", "--fail-fast", "--run", "test {n} != 2").Want(t, 1, "3 not run")
	w.want(w.rows("n", "status"), "1 passed", "2 failed")
}

func TestBestIsAmongVerifiedRows(t *testing.T) {
	w := newWorkspace(t, "2xgfx942", map[string]string{
		"c.csv": "m,tile,took\n1,a,2 ms\n1,b,900 us\n1,wrong,1 ns\n2,a,1 s\n2,b,1100 ms\n3,wrong,1 s\n",
	})
	args := []string{"--configs", "c.csv", "--run", "echo time {took}", "--verify", "test {tile} != wrong", "--metric", `time (\d+)`, "--by", "m"}
	lowest := w.sweep(append(args, "--best", "min")...).Want(t, 1, "no winner for m=3")
	w.want(w.cells(lowest.Stdout, "m", "tile"), "1 b", "2 a")

	var summary struct {
		Best []struct{ Config map[string]string }
	}
	if err := json.Unmarshal([]byte(w.sweep(append(args, "--best", "max", "--json")...).Stdout), &summary); err != nil || len(summary.Best) != 2 {
		t.Fatal(summary, err)
	}
	w.want([]string{summary.Best[0].Config["took"], summary.Best[1].Config["took"]}, "2 ms", "1100 ms")
}

func TestExample(t *testing.T) {
	w := newWorkspace(t, "2xgfx942", nil)
	if err := os.CopyFS(w.dir, os.DirFS(filepath.Join(harness.Root(t), "examples", "sweep"))); err != nil {
		t.Fatal(err)
	}
	tuned := harness.Run(t, w.dir, w.env, "./tune.sh").Want(t, 0)
	w.want(w.cells(tuned.Stdout, "m", "tile"), "96 32", "512 64", "2048 128")
}
