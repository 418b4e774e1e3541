package bazel_test

import (
	"path/filepath"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

func (w *workspace) sickGPU(t *testing.T) {
	w = w.with("GPUSHARD_SIMULATE", "8xgfx942").with("GPUSHARD_LEASE_DIR", filepath.Join(w.root, "sick"))
	w.gpushard(t, "--jobs-per-gpu 1 test //health:all --test_output=errors --disk_cache=").Want(t, 0, "200 tests in", "flaky: //health:t", "quarantined: GPU 5")
	run, flaky := w.report(t), 0
	for _, test := range run.Tests {
		if test.Status == result.Flaky {
			flaky++
			wantText(t, w.wantInShard(t, test.Name, test.Last().GPUs[0].Index), "<flakyFailure", "on GPU 5", "GPU Hang")
		} else if test.Status != result.Passed {
			t.Errorf("record = %+v", test)
		}
	}
	// Three retries convict it, and each other slot may have a test on its way there meanwhile.
	if flaky < 3 || flaky > 3+8 || len(run.Quarantined) != 1 {
		t.Errorf("%d tests were retried, and the quarantine holds %+v", flaky, run.Quarantined)
	}
}

func (w *workspace) quarantined(t *testing.T) {
	w = w.with("GPUSHARD_LEASE_DIR", filepath.Join(w.root, "quarantined"))
	w.run(t, "gpushard", "quarantine", "add", "0").Want(t, 0)
	w.gpushard(t, "--jobs-per-gpu 2 test //queue:crowd --runs_per_test=4 --test_env=GROUP=healthy --test_env=SIZE=2").Want(t, 0)
	if most := mostAtOnce(t, w.report(t).Tests, queued); most != 2 {
		t.Errorf("Bazel started %d tests at once for the 2 healthy slots", most)
	}

	w.run(t, "gpushard", "quarantine", "add", "1").Want(t, 0)
	w.gpushard(t, "test //core:show -t- --build_event_json_file=events.json").Want(t, 3, "no healthy GPU is left")
	if test := w.record(t, "//core:show"); test.Status != result.Infrastructure || test.Last().ExitCode != 125 {
		t.Errorf("record = %+v", test)
	}
	wantText(t, harness.ReadFile(t, filepath.Join(w.dir, "events.json")), "test.infrastructure_failure")
}
