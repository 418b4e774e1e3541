package bazel_test

import (
	"testing"

	"gpushard/internal/result"
)

// learns measures tests inside the sandbox, and then reruns the one that failed.
func (w *workspace) learns(t *testing.T) {
	w = w.with("GPUSHARD_NO_LEARN", "false")
	w.write(t, "learns/BUILD", `load("//:script.bzl", "script_test")
script_test(name = "cpu", script = 'test -n "$ROCR_VISIBLE_DEVICES"')
script_test(name = "gpu", script = 'exec 3</dev/kfd; sleep 1; test -e "$MEET/mended"')`)
	w.gpushard(t, "--gpus 0 --jobs-per-gpu 1 test //learns:all").Want(t, 3, "[new]")
	if used := w.record(t, "//learns:gpu").UsedGPU(); used == nil || !*used {
		t.Errorf("the test that opened the device has %+v", w.record(t, "//learns:gpu").Last().Usage)
	}
	w.gpushard(t, "--dry-run test //learns:all").Want(t, 0, "history: it used no GPU")

	w.gpushard(t, "test //learns:all").Want(t, 3, "[known]")
	w.wantCached(t, "//learns:cpu", true)
	w.gpushard(t, "test //learns:all --nocache_test_results").Want(t, 3)
	if !w.record(t, "//learns:cpu").Last().Spare || w.record(t, "//learns:gpu").Last().Spare {
		t.Errorf("got %+v", w.report(t).Tests)
	}

	w.write(t, "../meet/mended", "")
	w.gpushard(t, "--rerun-failed test //learns:all").Want(t, 0)
	w.wantStatuses(t, map[string]result.Status{"//learns:gpu": result.Passed})
	if tests := w.report(t).Tests; len(tests) != 1 {
		t.Errorf("it reran %d tests", len(tests))
	}
}
