package bazel_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func (w *workspace) outcomes(t *testing.T) {
	w.gpushard(t, "--gpus 1 test //outcomes:all --keep_going --flaky_test_attempts=2 --test_tag_filters=-filtered").Want(t, 1, "Simulated", w.reports)
	w.wantStatuses(t, map[string]result.Status{
		"//outcomes:fails":        result.Failed,
		"//outcomes:flaky":        result.Flaky,
		"//outcomes:framework":    result.Passed,
		"//outcomes:unbuilt":      result.Failed,
		"//outcomes:incompatible": result.Skipped,
		"(bazel)":                 result.Failed, // for the genrule
	})
	wantText(t, w.wantInShard(t, "//outcomes:fails", 1), "the reason", "own_case", "<flakyFailure", "<rerunFailure")
	wantText(t, w.wantInShard(t, "//outcomes:unbuilt", "none"), "failed to build")

	w.gpushard(t, "test //core:show -t- --sandbox_add_mount_pair=/usr:/absent").Want(t, 1, "Bazel could not execute the test")
	w.wantStatuses(t, map[string]result.Status{"//core:show": result.Infrastructure})
}

func (w *workspace) ownFailure(t *testing.T) {
	for line, want := range map[string]string{
		"test //core:show //outcomes:bad_input":      "//outcomes:bad_input failed to build",
		"test //core:show //absent:all --keep_going": "no such package",
	} {
		w.gpushard(t, line).Want(t, 1)
		wantText(t, w.wantInShard(t, "(bazel)", "none"), "<failure", want)
		w.run(t, "gpushard", "report").Want(t, 1, want)
	}
	w.gpushard(t, "build //core:show").Want(t, 0)
	w.run(t, "gpushard", "report").Want(t, 2, "runs no tests")

	w.gpushard(t, "test //core:show --test_sharding_strategy=forced=2").Want(t, 3, "did not touch TEST_SHARD_STATUS_FILE")
	w.wantStatuses(t, map[string]result.Status{"//core:show (shard 1 of 2)": result.Failed, "//core:show (shard 2 of 2)": result.Failed})
}

func (w *workspace) rerunFailed(t *testing.T) {
	w.write(t, "rerun/BUILD", `load("//:script.bzl", "script_test")
script_test(name = "mended", script = 'test -e "$MEET/rerun"')
script_test(name = "tagged", script = "exit 1", tags = ["slow"])`)
	failThenMend := func(line string, code int) {
		t.Helper()
		_ = os.Remove(filepath.Join(w.meet, "rerun"))
		w.gpushard(t, "test -k -t- "+line).Want(t, code)
		w.write(t, "../meet/rerun", "")
	}
	for _, broken := range []string{"//outcomes:bad_input", "//absent:all"} {
		failThenMend("//rerun:mended "+broken, 1)
		w.gpushard(t, "--rerun-failed test -k //rerun:mended "+broken).Want(t, 1)
	}
	failThenMend("//rerun:mended", 3)
	w.gpushard(t, "--rerun-failed test //core:show").Want(t, result.ExitOwnFailure, "selects none of the tests that failed")
	failThenMend("//rerun:all", 3)
	w.gpushard(t, "--rerun-failed test //rerun:all --test_tag_filters=-slow").Want(t, 0, "left out 1 test that failed last time")

	// A test that does not build is that test's failure.
	w.gpushard(t, "test -k //outcomes:unbuilt //core:show").Want(t, 1, "to rerun what failed: gpushard bazel test -k //outcomes:unbuilt\n")
	w.wantStatuses(t, map[string]result.Status{"//outcomes:unbuilt": result.Failed, "//core:show": result.Passed})
}

func (w *workspace) shardsAndRuns(t *testing.T) {
	w.gpushard(t, "test //contract:sharded --runs_per_test=2").Want(t, 0, "shard 0 run 1", "shard 1 run 2")
	tests := w.report(t).Tests
	if len(tests) != 4 || tests[2].Name != "//contract:sharded (shard 2 of 2, run 1 of 2)" {
		t.Fatalf("tests = %+v", tests)
	}
	for _, test := range tests {
		w.wantInShard(t, test.Name, test.Last().GPUs[0].Index)
	}
}

func (w *workspace) timeouts(t *testing.T) {
	w.gpushard(t, "--gpus 1 test //contract:hangs0 --test_timeout=3").Want(t, 3)
	w.wantStatuses(t, map[string]result.Status{"//contract:hangs0": result.TimedOut})
	w.wantInShard(t, "//contract:hangs0", 1)
}

func (w *workspace) interrupt(t *testing.T) {
	_ = os.Remove(filepath.Join(w.meet, "hanging"))
	run := w.start(t, "bazel --gpus 1 --max-jobs 1 test //contract:hangs0 //contract:hangs1")
	w.awaitFile(t, "hanging")
	// Meanwhile a second run on the output base must not touch the first one's files.
	second := w.start(t, "bazel --report-dir "+w.root+"/second --simulate 1xgfx90a test //core:show -t-")
	await(t, "the second run to wait", func() bool {
		output, _ := os.ReadFile(second.output)
		return strings.Contains(string(output), "waiting for another gpushard run")
	})
	_ = run.Process.Signal(syscall.SIGINT)
	if output := run.wait(t).Want(t, 8, w.reports).Stderr; strings.Count(output, "caught interrupt") != 1 {
		t.Errorf("Bazel did not get the signal once:\n%s", output)
	}
	w.wantStatuses(t, map[string]result.Status{
		"//contract:hangs0": result.NotRun, "//contract:hangs1": result.NotRun, "(bazel)": result.Infrastructure,
	})
	wantText(t, harness.ReadFile(t, filepath.Join(w.reports, "shard-1.xml")), `tests="1"`, "//contract:hangs", "it was running when")
	if !w.report(t).Interrupted {
		t.Error("the report does not say that the run was interrupted")
	}
	second.wait(t).Want(t, 0, "arch=gfx90a")
}

func (w *workspace) coverage(t *testing.T) {
	// Bazel's own merger comes from the network.
	// It asks a cache for the combined report, which is an action with no label.
	w.gpushard(t, "--gpus 1 coverage //contract:covered --combined_report=lcov --disk_cache="+harness.Dir(t)+
		" --coverage_report_generator=//tools:combiner --coverage_output_generator=//tools:merger").Want(t, 0)
	w.wantInShard(t, "//contract:covered", 1)
	data, _ := os.ReadFile(filepath.Join(w.dir, "bazel-testlogs/contract/covered/coverage.dat"))
	wantText(t, string(data), "SF:on_gpu_1")
}
