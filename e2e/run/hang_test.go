package run_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"gpushard/e2e/harness"
)

const hangOnGPU1 = `[ $GPUSHARD_LEASED_GPUS != 1 ] || sleep 600`

func TestTimeoutsThatPassElsewhereCondemnAGPU(t *testing.T) {
	h := newHost(t, "2xgfx942")
	// Each attempt is a process of its own, as under Bazel.
	var hung []*job
	for i := range 3 {
		command := []string{"gpushard", "run", "--gpus=1", "--jobs-per-gpu=3", "--timeout=2s", "--", "sleep", "600"}
		env := h.env.With("TEST_TARGET", fmt.Sprint("t", i))
		if i == 0 { // Bazel's own timeout is a SIGTERM
			command = []string{"timeout", "--foreground", "3", "gpushard", "run", "--gpus=1", "--jobs-per-gpu=3", "--", "sleep", "600"}
			env = env.With("TEST_TIMEOUT", "3")
		}
		hung = append(hung, h.background(harness.Command(t, h.dir, env, command...)))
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

func TestAnUnusualTimeoutIsRetriedElsewhere(t *testing.T) {
	h := newHost(t, "2xgfx942")
	const hangOnce = `[ -e hung ] || { touch hung; sleep 600; }`
	h.run("true", "--name=quick", "--timeout=3s").Want(t, 0)
	h.run(logAttempt+hangOnce, "--name=quick", "--timeout=3s").Want(t, 0, "it usually takes", "retrying on another GPU")
	attempts := strings.Fields(h.attempts())
	h.equal("two attempts on two GPUs", len(attempts) == 2 && attempts[0] != attempts[1], true)

	h.run("sleep 0.3", "--name=slow", "--timeout=60s").Want(t, 0)
	h.run("true", "--name=unlearned", "--timeout=60s", "--no-learn").Want(t, 0)
	for _, name := range []string{"slow", "unknown", "unlearned"} {
		output := h.run("sleep 600", "--name="+name, "--timeout=1s").Want(t, 124).Stderr
		h.equal(name+" was retried", strings.Contains(output, "retrying"), false)
	}
}

func TestAHungTestsProcessesAreInItsReport(t *testing.T) {
	h := newHost(t, "1xgfx942").with("API_TOKEN=hunter2hunter2")
	const script = `sh -c "sleep 600; :" "$API_TOKEN" & echo ready; wait`
	h.run(script, "--name=t", "--timeout=2s", "--junit=own.xml").Want(t, 124)
	// Bazel sends SIGTERM when the test's time is up.
	harness.Run(t, h.dir, h.with("TEST_TARGET=//:t", "TEST_TIMEOUT=3", "XML_OUTPUT_FILE=bazel.xml").env,
		"timeout", "--foreground", "3", "gpushard", "run", "--", "sh", "-c", script).Want(t, 124)
	for _, file := range []string{"own.xml", "bazel.xml"} {
		h.contains(h.read(file), "when its time ran out", "(sleep), child of", "1 thread: S (sleeping)", "command: sleep 600")
		h.equal("secret shown", strings.Contains(h.read(file), "hunter2"), false)
	}

	stopped := h.start(script, "--junit=stopped.xml")
	h.equal("start", stopped.line(), "ready")
	stopped.signal(syscall.SIGTERM)
	stopped.wait()
	h.equal("described after a plain stop", strings.Contains(h.read("stopped.xml"), "child of"), false)
}
