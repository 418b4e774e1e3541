package bazel_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpushard/e2e/harness"
	"gpushard/internal/host/status"
	"gpushard/internal/result"
)

func (w *workspace) withOwnPool(gpus, leases string) *workspace {
	return w.with("GPUSHARD_SIMULATE", gpus).with("GPUSHARD_LEASE_DIR", filepath.Join(w.root, leases))
}

// keepWaiting holds GPU 0 until a test has waited for longer than its timeout. It calls meanwhile once the test waits.
func (w *workspace) keepWaiting(t *testing.T, holderFlags, flags, label string, meanwhile func()) harness.Result {
	t.Helper()
	const timeout = 3 * time.Second
	leases := func() string { return w.run(t, "gpushard", "status", "--json").Stdout }
	holder := w.with("GPUSHARD_REPORT_DIR", "").start(t, "run --gpus 0 --name holder "+holderFlags+" -- sleep 600")
	await(t, "the holder", func() bool { return strings.Contains(leases(), `"holder"`) })
	run := w.start(t, "bazel "+flags+" test --test_timeout=3 "+label)
	await(t, "the test to wait", func() bool {
		var s status.Status
		return json.Unmarshal([]byte(leases()), &s) == nil && len(s.Waiters) == 1
	})
	meanwhile()
	time.Sleep(timeout + time.Second) // the passing of time is what is tested
	_ = holder.Process.Signal(syscall.SIGTERM)
	holder.wait(t)
	ended := run.wait(t).Want(t, 0)
	if wait := w.record(t, label).Last().Wait(); wait < timeout {
		t.Errorf("it waited only %s", wait)
	}
	return ended
}

func (w *workspace) waitsOutsideItsTimeout(t *testing.T) {
	w.withOwnPool("2xgfx942", "waits").keepWaiting(t, "--exclusive", "", "//waits:collective", func() {}).Want(t, 0, "timeout=3 leased=0,1")
}

func (w *workspace) waitsToRetryAlone(t *testing.T) {
	const shared = "--jobs-per-gpu 2"
	w.withOwnPool("1xgfx942", "alone").keepWaiting(t, shared, shared, "//waits:crowded", func() {}).Want(t, 0, "retrying alone")
}

func (w *workspace) waitsThroughAQuarantine(t *testing.T) {
	w = w.withOwnPool("3xgfx942", "mid-run")
	w.keepWaiting(t, "--exclusive", "", "//waits:collective", func() { w.run(t, "gpushard", "quarantine", "add", "2").Want(t, 0) }).
		Want(t, 0, "leased=0,1\n")
	// That pass is cached as the whole pool's.
	w.run(t, "gpushard", "quarantine", "clear").Want(t, 0)
	w.gpushard(t, "test --test_timeout=3 //waits:collective").Want(t, 0, "leased=0,1,2\n")
}

func (w *workspace) ownTimeouts(t *testing.T) {
	w.gpushard(t, "test //waits:small //waits:long //waits:exits_0_when_stopped --test_timeout=40,2,50,-1").
		Want(t, 3, "small has 40", "long has 50", "timed out after 2s")
	w.wantStatuses(t, map[string]result.Status{
		"//waits:small": result.Passed, "//waits:long": result.Passed, "//waits:exits_0_when_stopped": result.TimedOut,
	})
}
