package learn_test

import (
	"path/filepath"
	"testing"
	"time"

	"gpushard/internal/engine/history"
	"gpushard/internal/result"
)

func TestAHistoryThatIsAPipeCostsAWarning(t *testing.T) {
	t.Parallel()
	p := newLitProject(t, map[string]string{"a": "RUN: true"})
	p.run("mkfifo", "pipe").Want(t, 0)
	p.run("litshim", "--gpu-history", filepath.Join(p.dir, "pipe"), "s").Want(t, 0, "ignoring the history", "not a regular file")
}

func TestAHangWithoutAGPUIsNotRetried(t *testing.T) {
	t.Parallel()
	p := newLitProject(t, map[string]string{"a": "RUN: if rm $TOP/hang; then sleep 600; fi"}).onHost()
	p.env = p.env.With("GPUSHARD_GPUS", "0,1")
	p.run("litshim", "s").Want(t, 0)
	p.rewriteTimings(func(_ string, timing *history.Timing) { timing.Seconds = 0.01 })
	p.write(map[string]string{"hang": ""})
	p.run("litshim", "--gpu-timeout=3s", "s").Want(t, 1)
	if got := p.test("s :: a.t"); got.Status != result.TimedOut || len(got.Attempts) != 1 || !got.Last().Spare {
		t.Errorf("got %+v", got)
	}
}

func TestAStaleNeedForThePoolCannotFailATest(t *testing.T) {
	t.Parallel()
	p := newLitProject(t, map[string]string{"a": "RUN: sleep 0.3"})
	p.run("litshim", "s").Want(t, 0)
	p.rewriteHistory(func(_ string, use *history.Use) { use.Widened = time.Now().UnixMilli() })
	p.run("litshim", "--gpu-dry-run", "s").Want(t, 0, "2 whole GPUs")
	p.run("gpushard", "quarantine", "add", "1").Want(t, 0)
	p.run("litshim", "s").Want(t, 0)
}

func TestATestCrowdedByOneOnASpareCoreIsRetried(t *testing.T) {
	t.Parallel()
	p := newLitProject(t, map[string]string{
		"cpu": "RUN: " + meet("cpu", "gpu"),
		"gpu": "RUN: " + meet("gpu", "cpu") + "; " + untilSampled + "; if rm $TOP/meet; then echo HIP out of memory; false; fi",
	}).onHost()
	p.run("litshim", "s").Want(t, 0)
	p.write(map[string]string{"meet": ""})
	p.run("litshim", "s").Want(t, 0, "retrying alone")
}

func TestLitFailsATestThatIsUnsupportedOnItsRetry(t *testing.T) {
	t.Parallel()
	p := newLitProject(t, map[string]string{"a": "RUN: cp $TOP/unsupported %s; echo 'GPU Hang'; false"})
	p.write(map[string]string{"unsupported": "REQUIRES: gpu\nRUN: true\n"})
	p.run("litshim", "s").Want(t, 1, "since its retry skipped")
}
