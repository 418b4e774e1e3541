package run_test

import (
	"fmt"
	"testing"
)

const hangOnGPU1 = `[ $GPUSHARD_LEASED_GPUS != 1 ] || sleep 600`

func TestTimeoutsThatPassElsewhereCondemnAGPU(t *testing.T) {
	h := newHost(t, "2xgfx942")
	// Each attempt is a process of its own, as under Bazel.
	var hung []*job
	for i := range 3 {
		hung = append(hung, h.start(hangOnGPU1, fmt.Sprint("--name=t", i), "--gpus=1", "--jobs-per-gpu=3", "--timeout=2s"))
	}
	for _, j := range hung {
		h.equal("exit code", j.wait(), 124)
	}
	for i := range 3 {
		h.equal("quarantined", len(h.status().Quarantine), 0)
		h.run(logAttempt+hangOnGPU1, fmt.Sprint("--name=t", i)).Want(t, 0)
	}
	h.equal("the next attempts' GPUs", h.attempts(), "0 0 0")
	h.gpushard("quarantine", "list").Want(t, 0, "sim-gfx942-1", "t0, t1, t2")
}

func TestTimeoutsOnEveryGPUCondemnNone(t *testing.T) {
	h := newHost(t, "3xgfx942")
	for i := range 3 {
		name := fmt.Sprint("--name=t", i)
		h.run("sleep 600", name, "--gpus=0", "--timeout=0.5s").Want(t, 124)
		h.run("sleep 600", name, "--gpus=1", "--timeout=0.5s").Want(t, 124)
		h.run("true", name, "--gpus=2").Want(t, 0)
	}
	h.gpushard("quarantine", "list").Want(t, 0, "No GPU")
}

func TestAPassNearTheLimitIsNoEvidence(t *testing.T) {
	h := newHost(t, "2xgfx942")
	for i := range 3 {
		name := fmt.Sprint("--name=t", i)
		h.run("sleep 600", name, "--gpus=1", "--timeout=0.1s").Want(t, 124)
		h.run("sleep 1", name).Want(t, 0)
	}
	h.gpushard("quarantine", "list").Want(t, 0, "No GPU")
}

func TestAFaultInTheFrameworksXMLCounts(t *testing.T) {
	const fault = "<system-out>HW Exception by GPU node-4 reason :GPU Hang</system-out>"
	for cases, attempts := range map[string]string{
		`<testcase name="a"><failure/>` + fault + `</testcase>`:                               "0 1",
		`<testcase name="a"><failure message="uncorrectable ECC error"/></testcase>`:          "0 1",
		`<testcase name="a">` + fault + `</testcase><testcase name="b"><failure/></testcase>`: "0",
		`<testcase name="reports a GPU Hang"><failure/></testcase>`:                           "0",
	} {
		t.Run("", func(t *testing.T) {
			h := newHost(t, "2xgfx942").with("CASES=" + cases)
			h.run(logAttempt+`echo "<testsuite name='s'>$CASES</testsuite>" > o.xml; exit 1`, "--junit=o.xml").Want(t, 1)
			h.equal(cases, h.attempts(), attempts)
		})
	}
}
