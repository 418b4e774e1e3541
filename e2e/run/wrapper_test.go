package run_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"gpushard/e2e/harness"
)

func TestArgumentsStreamsAndStatusPassThrough(t *testing.T) {
	h := newHost(t, "2xgfx942")
	got := h.gpushard("run", "--", "bash", "-c", `printf '[%s]' "$@"; printf '\xff\0e' >&2; exit 7`, "zero", "", "a b", "--gpus", "$HOME", "--")
	h.equal("result", got, harness.Result{Stdout: "[][a b][--gpus][$HOME][--]", Stderr: "\xff\x00e", Code: 7})

	j := h.start(`read line; echo "got $line"; for i in $(seq 50); do echo out$i; echo err$i >&2; done; cat`)
	fmt.Fprintln(j.input, "hello")
	h.equal("streamed line", j.line(), "got hello")
	for i := 1; i <= 50; i++ {
		h.equal("order", j.line()+j.line(), fmt.Sprintf("out%derr%d", i, i))
	}
	j.finish()

	harness.Run(t, h.dir, h.env, "bash", "-c", "gpushard run -- cat <(echo inherited)").Want(t, 0, "inherited")
	harness.Run(t, h.dir, h.env, "bash", "-c", "ulimit -n 64; gpushard run -- true").Want(t, 0)
	harness.Run(t, h.dir, h.env, "bash", "-c", "gpushard run -- yes | head -1; echo ${PIPESTATUS[0]}").Want(t, 0, "y\n141\n")
	harness.Run(t, h.dir, h.env, "bash", "-c", "gpushard run -- echo lost >/dev/full").Want(t, 125, "no space left")
}

func TestAFatalSignalIsRaisedAgain(t *testing.T) {
	h := newHost(t, "1xgfx942")
	j := h.start("ulimit -c 0; kill -SEGV $$")
	j.wait()
	h.equal("signal", j.command.ProcessState.Sys().(syscall.WaitStatus).Signal(), syscall.SIGSEGV)
}

func TestCommandsThatCannotStart(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.write(map[string]string{"plain": "echo no interpreter line", "orphan": "#!/no/such/shell\n"})
	h.gpushard("run", "--", "no-such-program").Want(t, 127, "no-such-program")
	h.gpushard("run", "--", "./plain").Want(t, 126, "execute permission")
	h.gpushard("run", "--", "./orphan").Want(t, 127, "interpreter")
	h.must(os.Chmod(h.dir+"/plain", 0o755))
	h.gpushard("run", "--", "./plain").Want(t, 0, "no interpreter line")
	h.gpushard("run").Want(t, 125, "no command")
}

func TestImpossibleRequestsFailAtOnceAndRunNothing(t *testing.T) {
	h := newHost(t, "2xgfx90a:16GiB")
	for flag, want := range map[string]string{
		"--gpus=99":             "99",
		"--arch=gfx1":           "choose from gfx90a",
		"--count=3":             "needs 3 GPUs, but the pool has 2",
		"--memory=17GiB":        "the largest has 16 GiB",
		"--jobs-per-gpu=0":      "from 1 to",
		"--exclusiv":            "unknown flag",
		"--lease-dir=/dev/null": "another --lease-dir",
		"--junit=/dev/null":     "not a plain file",
	} {
		h.equal(flag, h.run("echo ran", flag).Want(t, 125, want).Stdout, "")
	}
}

func TestSignalsReachTheWholeTreeOnce(t *testing.T) {
	h := newHost(t, "1xgfx942")
	// Python's wake-up pipe gets a byte for each delivery, where a shell's trap would merge them.
	h.write(map[string]string{"listen": `#!/usr/bin/env python3
import os, signal
heard, wake = os.pipe()
os.set_blocking(wake, False)
signal.set_wakeup_fd(wake)
for number in signal.SIGINT, signal.SIGTERM:
    signal.signal(number, lambda *_: None)
os.write(1, b"ready\n")
while (number := os.read(heard, 1)[0]) != signal.SIGTERM:
    os.write(1, b"heard %d\n" % number)
os.write(1, b"bye\n")
`})
	command := harness.Command(t, h.dir, h.env, "gpushard", "run", "--", "bash", "-c",
		`trap : INT TERM; ./listen & setsid ./listen & ln -s "$(which gpushard)" renamed; ./renamed run -- ./listen & until wait; do :; done`)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	j := h.background(command)
	three := func() string { return j.line() + "," + j.line() + "," + j.line() }
	h.equal("start", three(), "ready,ready,ready")
	h.must(syscall.Kill(-command.Process.Pid, syscall.SIGINT)) // the whole group, as Bazel and terminals do
	h.equal("SIGINT", three(), "heard 2,heard 2,heard 2")
	j.signal(syscall.SIGTERM)
	h.equal("SIGTERM", three(), "bye,bye,bye")
	h.equal("exit code of a command that exits 0 after it was asked to stop", j.wait(), 128+int(syscall.SIGINT))
}

func TestStragglersAreKilledAndReaped(t *testing.T) {
	h := newHost(t, "1xgfx942")
	out := h.run(`sleep 600 & echo $!; (setsid sleep 600 & echo $!); (trap '' TERM; sleep 600) & echo $!`).Want(t, 0).Stdout
	h.equal("stragglers", len(strings.Fields(out)), 3)
	for _, pid := range strings.Fields(out) {
		h.equal("process "+pid+" exists", exists(pid), false)
	}
}

func TestTimeout(t *testing.T) {
	h := newHost(t, "2xgfx942")
	h.run(`trap 'exit 0' TERM; sleep 600 & wait`, "--timeout=500ms", "--junit=out/t.xml").Want(t, 124, "timed out after 500ms")
	h.contains(h.read("out/t.xml"), `<failure type="timed_out" message="timed out after 500ms"`)
}

func TestATerminalStaysATerminal(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.write(map[string]string{"session": `#!/bin/bash
gpushard run -- bash -c 'test -t 1 && echo ready; read line; echo "inner $line"'
read line; echo "outer $line"
`})
	j := h.background(harness.Command(t, h.dir, h.env, harness.Tool(t, "script"), "-qec", "./session", "/dev/null"))
	h.equal("start", j.line(), "ready")
	for _, reader := range []string{"inner", "outer"} {
		fmt.Fprintln(j.input, "typed")
		h.equal("echo and answer", j.line()+","+j.line(), "typed,"+reader+" typed")
	}
	h.equal("exit code", j.wait(), 0)
}

func TestNUMABindsWithinTheAffinityItHas(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.inNamespace(`
		allowed() { awk '/Cpus_allowed_list/ {print $2}' /proc/self/status; }; export -f allowed
		all=$(allowed); first=${all%%[-,]*}
		mount -t tmpfs none /sys/devices/system
		mkdir -p /sys/devices/system/node/node0
		echo "$first,1000" > /sys/devices/system/node/node0/cpulist
		test "$(gpushard run --numa -- bash -c allowed)" = "$first"
		test "$(gpushard run -- bash -c allowed)" = "$all"
		echo 1000 > /sys/devices/system/node/node0/cpulist
		test "$(gpushard run --numa -- bash -c allowed)" = "$all"`).Want(t, 0)
}

func TestFrameworksAreToldTheirShare(t *testing.T) {
	h := newHost(t, "1xgfx942:10GiB")
	const show = `echo "$XLA_PYTHON_CLIENT_PREALLOCATE/$TF_FORCE_GPU_ALLOW_GROWTH/$TF_PER_DEVICE_MEMORY_LIMIT_MB"`
	h.equal("a quarter", h.run(show, "--jobs-per-gpu=4").Stdout, "false/true/2048\n")
	h.equal("declared", h.run(show, "--jobs-per-gpu=4", "--memory=5GiB").Stdout, "false/true/5120\n")
	h.equal("half of a half", h.run("gpushard run --jobs-per-gpu=2 -- sh -c '"+show+"'", "--jobs-per-gpu=2").Stdout, "false/true/2048\n")
	h.equal("alone", h.run(show, "--jobs-per-gpu=4", "--exclusive").Stdout, "//\n")
	own := h.with("XLA_CLIENT_MEM_FRACTION=.1", "TF_FORCE_GPU_ALLOW_GROWTH=false", "TF_PER_DEVICE_MEMORY_LIMIT_MB=7")
	h.equal("the user's", own.run(show, "--jobs-per-gpu=4").Stdout, "/false/7\n")
	// JAX refuses to start if a test sets one spelling of its fraction and finds the other.
	h.run("! env | grep MEM_FRACTION", "--jobs-per-gpu=4", "--memory=5GiB").Want(t, 0)
}

func TestAsBazelStartsIt(t *testing.T) {
	h := newHost(t, "4xgfx942")
	h = h.with("TEST_TARGET=//pkg:t", "XML_OUTPUT_FILE="+h.dir+"/test.xml", "TEST_INFRASTRUCTURE_FAILURE_FILE="+h.dir+"/infra", "TF_GPU_COUNT=2")
	h.write(map[string]string{
		"gpushard.toml": "[[test]]\nmatch = '//pkg/...'\ncount = 'all'\n",
		"pkg/t": `#!/bin/bash
echo "GPUs $GPUSHARD_LEASED_GPUS"
echo '<testsuites><testsuite name="S"><testcase name="first"/><testcase name="sec' > "$XML_OUTPUT_FILE"
ulimit -c 0; kill -ABRT $$
`,
	})
	h.gpushard("pkg/t").Want(t, 134, "GPUs 0,1\n")
	h.contains(h.read("test.xml"), `name="first"`, "SIGABRT", `name="gpushard.gpus" value="0,1"`)

	h.with("XML_OUTPUT_FILE=").hold("0,1")
	h.with("TEST_TIMEOUT=1").gpushard("pkg/t").Want(t, 125, "resources:gpu:2")
	h.contains(h.read("infra"), "gpushard\nwaited ", "resources:gpu:2")
	h.contains(h.read("test.xml"), "<error", "resources:gpu:2")
}

func TestARefusalLeavesNoEarlierReport(t *testing.T) {
	h := newHost(t, "1xgfx942").with("GPUSHARD_REPORT_DIR=report")
	for _, command := range [][]string{{"run", "--", "true"}, {"sweep", "--grid=n=1", "--run=true", "--out=results.tsv"}} {
		h.gpushard(command...).Want(t, 0)
		h.read("report/shard-0.xml")
		refused := h.with("GPUSHARD_GPUS=9").gpushard(command...)
		if _, err := os.Stat(h.dir + "/report/shard-0.xml"); refused.Code == 0 || err == nil {
			t.Errorf("%s exited %d and left the earlier run's shard", command[0], refused.Code)
		}
		h.contains(h.read("report/shard-none.xml"), "<error", "--gpus 9")
	}
}
