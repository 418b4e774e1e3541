package run_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

const (
	logAttempt = `echo "$GPUSHARD_LEASED_GPUS" >> attempts; `
	hang       = `{ echo "HW Exception by GPU node-4 (Agent handle: 0x1) reason :GPU Hang" >&2; exit 1; }`
)

func (h host) attempts() string { return strings.Join(strings.Fields(h.read("attempts")), " ") }

func TestWhatIsRetried(t *testing.T) {
	const oom = `{ echo "hipMalloc: out of memory"; exit 1; }`
	for name, c := range map[string]struct {
		script, flag, attempts string
		code                   int
	}{
		"a hang, elsewhere":         {`[ $GPUSHARD_LEASED_GPUS = 1 ] || ` + hang, "--retries=0", "0 1", 0},
		"a hang, only once":         {hang, "--retries=0", "0 1", 1},
		"a hang with nowhere to go": {hang, "--gpus=1", "1", 1},
		"crowding, alone":           {`[ -z "$XLA_PYTHON_CLIENT_PREALLOCATE" ] || ` + oom, "--jobs-per-gpu=4", "0 1", 0},
		"crowding, only once":       {oom, "--jobs-per-gpu=4", "0 1", 1},
		"out of memory when alone":  {oom, "--exclusive", "0", 1},
		"its own failure":           {"echo an illegal memory access was encountered; exit 3", "--retries=0", "0", 3},
		"its own, when asked":       {"exit 3", "--retries=2", "0 1 2", 3},
		"setup":                     {"echo invalid device function; exit 1", "--retries=0", "0", 1},
		"a pass that cries wolf":    {"echo GPU Hang; echo out of memory", "--retries=2", "0", 0},
		"a user's pattern":          {"echo ring stalled; exit 1", "--retries=0", "0 1", 1},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, "3xgfx942")
			h.write(map[string]string{"gpushard.toml": "[[pattern]]\nregex = '^ring stalled$'\ncause = 'device'\n"})
			h.run(logAttempt+c.script, c.flag).Want(t, c.code)
			h.equal("attempts", h.attempts(), c.attempts)
			h.equal("quarantined", len(h.status().Quarantine), 0)
		})
	}
}

func TestARetryStartsCleanAndIsReportedAsFlaky(t *testing.T) {
	h := newHost(t, "2xgfx942")
	h = h.with("TEST_TARGET=//:t", "XML_OUTPUT_FILE=t.xml", "TEST_PREMATURE_EXIT_FILE=premature", "TEST_UNDECLARED_OUTPUTS_DIR=outputs")
	h.write(map[string]string{"input": "data\n", "outputs/.keep": "", "test": `#!/bin/bash
[ "$(cat)" = data ] && [ ! -e t.xml ] && [ ! -e premature ] && [ ! -e outputs/dump ] || exit 9
echo '<testsuite name="S"><testcase name="c"/></testsuite>' > t.xml
[ $GPUSHARD_LEASED_GPUS = 1 ] && exit 0
touch premature outputs/dump; ` + hang})
	harness.Run(t, h.dir, h.env, "bash", "-c", "gpushard ./test < input").Want(t, 0, "retrying on another GPU")
	h.contains(h.read("t.xml"), "<flakyFailure", "on GPU 0", "GPU Hang", `failures="0"`)
	h.read("outputs/gpushard-attempt-1/dump")
	harness.Run(t, h.dir, h.env, "bash", "-c", "mkfifo p; exec 3<>p; echo data >&3; gpushard bash -c 'read; "+hang+"' < p").Want(t, 1, "not retried")
}

func TestARetryStaysInsideBazelsTimeout(t *testing.T) {
	h := newHost(t, "2xgfx942").with("TEST_TARGET=//:t", "TEST_TIMEOUT=5")
	h.run(`[ $GPUSHARD_LEASED_GPUS = 1 ] && exec sleep 600; `+hang).Want(t, 124, "the retry did not fit")
}

func TestOneSickGPUOfEightCostsNoTest(t *testing.T) {
	h := newHost(t, "8xgfx942")
	var tests errgroup.Group
	tests.SetLimit(8)
	for i := range 200 {
		tests.Go(func() error {
			return harness.Command(t, h.dir, h.env, "gpushard", "run", "--name", fmt.Sprint("test", i), "--junit", fmt.Sprint(i, ".xml"),
				"--", "sh", "-c", `[ $GPUSHARD_LEASED_GPUS != 5 ] || `+hang).Run()
		})
	}
	h.must(tests.Wait())
	flaky := 0
	for i := range 200 {
		if test, _ := junit.ReadRecord(fmt.Sprint(h.dir, "/", i, ".xml")); test.Status == result.Flaky {
			flaky++
		}
	}
	quarantine := h.status().Quarantine
	if flaky < 3 || flaky > 3+8 || len(quarantine) != 1 || *quarantine[0].Index != 5 {
		t.Errorf("%d tests were retried, and the quarantine holds %+v", flaky, quarantine)
	}
	h.gpushard("quarantine", "list").Want(t, 0, "3 different tests faulted on it and passed elsewhere")
}

func TestTextAloneCondemnsNothing(t *testing.T) {
	h := newHost(t, "2xgfx942")
	for i := range 6 {
		h.run(hang, fmt.Sprint("--name=everywhere", i)).Want(t, 1)
		h.run(`[ $GPUSHARD_LEASED_GPUS = 1 ] || `+hang, "--name=always the same").Want(t, 0)
	}
	h.gpushard("quarantine", "list").Want(t, 0, "No GPU")
}

func TestAHealthCheckIsEvidence(t *testing.T) {
	h := newHost(t, "2xgfx942")
	h.run("exit 1", "--gpus=1", "--health-check=no-such-probe").Want(t, 1, "could not run")
	h.run(`[ $GPUSHARD_LEASED_GPUS = 1 ]`, `--health-check=echo sick; [ $GPUSHARD_LEASED_GPUS = 1 ]`).Want(t, 0, "quarantined GPU 0")
	h.gpushard("quarantine", "list").Want(t, 0, "the health check exited with code 1: sick")
	h.equal("quarantined", len(h.status().Quarantine), 1)
}

func TestARiseInECCErrorsIsEvidence(t *testing.T) {
	h := newHost(t, "").with("GPUSHARD_LEASE_DIR=")
	amd := amdhost.Start(t, amdhost.TwoHives())
	const counts = "drm/renderD128/device/ras/umc_err_count"
	amd.WriteSys(t, map[string]string{counts: "ue: 2\nce: 0\n"})
	amd.Run(t, h.dir, h.env, "gpushard", "run", "--gpus=0", "--", "false").Want(t, 1)
	amd.Run(t, h.dir, h.env, "gpushard", "quarantine", "list").Want(t, 0, "No GPU")
	amd.Run(t, h.dir, h.env, "gpushard", "run", "--gpus=0", "--", "sh", "-c", "echo 'ue: 3' > /sys/class/"+counts+"; exit 1").Want(t, 1)
	amd.Run(t, h.dir, h.env, "gpushard", "quarantine", "list").Want(t, 0, "rose from 2 to 3")
}

func TestStatusPointsOutUnleasedMemory(t *testing.T) {
	h := newHost(t, "").with("GPUSHARD_LEASE_DIR=")
	amd := amdhost.Start(t, amdhost.TwoHives())
	amd.WriteSys(t, map[string]string{"drm/renderD128/device/mem_info_vram_used": fmt.Sprintln(8 << 30)})
	amd.Run(t, h.dir, h.env, "gpushard", "status").Want(t, 0, "8 GiB of 64 GiB", "nobody has leased it")
	leased := amd.Run(t, h.dir, h.env, "gpushard", "run", "--gpus=0", "--", "gpushard", "status").Want(t, 0, "8 GiB of 64 GiB")
	h.equal("note while leased", strings.Contains(leased.Stdout, "nobody"), false)
}

func TestOperatorsQuarantine(t *testing.T) {
	h := newHost(t, "2xgfx942")
	h.gpushard("quarantine", "add", "7").Want(t, 2, "7")
	h.gpushard("quarantine", "add", "0", "--reason", "fan\x1b[2J").Want(t, 0)
	h.hold("1")
	waiter := h.with("TEST_INFRASTRUCTURE_FAILURE_FILE=infra").queue("")
	h.gpushard("quarantine", "add", "1", "--for=10m").Want(t, 0)
	h.equal("the waiter's exit code", waiter.wait(), 125)
	h.contains(h.read("infra"), "no healthy GPU is left", "GPU 0: fan")
	h.equal("escape codes in piped output", strings.Contains(h.gpushard("status").Want(t, 0, "quarantined").Stdout, "\x1b"), false)
	h.gpushard("quarantine", "clear", "0").Want(t, 0, "1 GPU back in service")
	h.hold("0")
}

func TestWatchShowsChanges(t *testing.T) {
	h := newHost(t, "1xgfx942")
	watch := h.background(harness.Command(t, h.dir, h.env, "gpushard", "status", "--watch"))
	await := func(text string) {
		for line := ""; !strings.Contains(line, text); {
			line = watch.line()
		}
	}
	await("0 holders")
	h.hold("0", "--name=newcomer")
	await("newcomer")
}

func TestARetryNeedsItsInputUntouched(t *testing.T) {
	h := newHost(t, "2xgfx942").with("GPUSHARD_RETRIES=1")
	late := h.start(`echo ready; read line; test -z "$line"`)
	h.equal("start", late.line(), "ready")
	fmt.Fprintln(late.input, "data")
	h.contains(late.line(), "not retried")
	h.equal("exit code", late.wait(), 1)

	closedLate := h.with("TEST_TARGET=//:t").start("echo ready; cat; exit 1")
	h.equal("start", closedLate.line(), "ready")
	h.must(closedLate.input.Close())
	h.contains(closedLate.line(), "retrying")

	idle := h.start("exit 1")
	h.contains(idle.line(), "retrying")
	harness.Run(t, h.dir, h.env, "bash", "-c", "mkfifo p; exec 3<>p; echo unread >&3; gpushard run -- false < p").Want(t, 1, "retrying")
}

func TestASignalEndsAHealthCheck(t *testing.T) {
	h := newHost(t, "2xgfx942")
	h.must(syscall.Mkfifo(h.dir+"/probing", 0o600))
	j := h.start("exit 3", "--health-check=echo > probing; sleep 600")
	h.read("probing")
	j.signal(syscall.SIGINT)
	h.equal("exit code", j.wait(), 3)
	h.equal("quarantined", len(h.status().Quarantine), 0)
}

func TestEvidenceHoldsNoSecret(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.env = h.env.With("MONITOR_TOKEN", "hunter2-again")
	h.run("exit 1", "--health-check=echo cannot reach https://user:hunter2@monitor.invalid with $MONITOR_TOKEN; exit 1").Want(t, 1)
	h.equal("password shown", strings.Contains(h.gpushard("quarantine", "list").Want(t, 0, "cannot reach").Stdout, "hunter2"), false)
}

func TestANewBaselineDoesNotHideARise(t *testing.T) {
	h := newHost(t, "")
	amd := amdhost.Start(t, amdhost.TwoHives())
	const counts = "drm/renderD128/device/ras/umc_err_count"
	h = h.with("GPUSHARD_LEASE_DIR=" + h.dir + "/leases")
	amd.WriteSys(t, map[string]string{counts: "ue: 2\nce: 0\n"})
	amd.Run(t, h.dir, h.env, "gpushard", "run", "--gpus=0", "--", "true").Want(t, 0)
	const record = "leases/gpushard.ecc.v1"
	aged := regexp.MustCompile(`"read":"[^"]*"`).ReplaceAllString(h.read(record), `"read":"`+time.Now().Add(-2*time.Minute).Format(time.RFC3339)+`"`)
	h.must(os.WriteFile(h.dir+"/"+record, []byte(aged), 0))
	amd.WriteSys(t, map[string]string{counts: "ue: 3\nce: 0\n"})
	amd.Run(t, h.dir, h.env, "gpushard", "run", "--gpus=0", "--", "true").Want(t, 0, "quarantined GPU 0", "rose from 2 to 3")
}
