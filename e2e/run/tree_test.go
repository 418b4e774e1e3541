package run_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpushard/e2e/harness"
)

// watchPipe makes a named pipe for a test's processes to hold open, and returns a wait for the last of them to die.
func (h host) watchPipe(name string) (awaitDeaths func()) {
	h.must(syscall.Mkfifo(h.dir+"/"+name, 0o600))
	pipe, err := os.OpenFile(h.dir+"/"+name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	h.must(err)
	return func() {
		h.Helper()
		defer pipe.Close()
		h.must(pipe.SetReadDeadline(time.Now().Add(time.Minute)))
		said, err := io.ReadAll(pipe)
		h.must(err)
		h.equal("last words", string(said), "")
	}
}

func TestAKilledWrapperTakesTheTestsChildrenWithIt(t *testing.T) {
	h := newHost(t, "1xgfx942")
	awaitDeaths := h.watchPipe("alive")
	j := h.start("exec 9>alive; sleep 90 100>&- & trap 'echo ready' USR1; echo started; until wait; do :; done")
	h.equal("start", j.line(), "started")
	j.signal(syscall.SIGUSR1) // once this has been passed on, the wrapper has finished starting the test
	h.equal("signalled", j.line(), "ready")
	j.signal(syscall.SIGKILL)
	awaitDeaths()
}

func TestAProcessThatKeepsForkingIsCaught(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.write(map[string]string{"hop.c": `#include <time.h>
#include <unistd.h>
int main(int count, char **arguments) {
  if (fork()) return usleep(50000);
  if (count > 1) setsid();
  for (time_t end = time(0) + 20; time(0) < end;)
    if (fork()) _exit(0);
  return write(9, "survived", 8);
}
`})
	harness.Run(t, h.dir, h.env, harness.Tool(t, "gcc"), "hop.c", "-o", "hop").Want(t, 0)
	for i, argument := range []string{"", "in-a-new-session"} {
		awaitDeaths := h.watchPipe(fmt.Sprint(i))
		h.run(fmt.Sprintf("./hop %s 9>%d", argument, i)).Want(t, 0)
		awaitDeaths()
	}
}

func TestStragglersDieWhereProcIsAnotherNamespaces(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.inNamespace(`unshare -pf bash -c 'pid=$(gpushard run -- sh -c "sleep 600 & echo \$!"); ! kill -0 $pid'`).Want(t, 0)
}

func TestChildrenThatTheWrapperInheritedAreLeftAlone(t *testing.T) {
	h := newHost(t, "1xgfx942")
	// This reader is the wrapper's child, and prints nothing until the wrapper has gone.
	harness.Run(t, h.dir, h.env, "bash", "-c", "exec > >(tac); exec gpushard run -- sh -c 'seq 2; setsid sleep 600 &'").Want(t, 0, "2\n1\n")
}

func TestSIGTERMEndsAWrapperWhoseReaderHasStalled(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.must(syscall.Mkfifo(h.dir+"/full", 0o600))
	j := h.start("head -c 100000 /dev/zero; echo > full; exec sleep 600")
	h.read("full")
	j.signal(syscall.SIGTERM)
	defer time.AfterFunc(time.Minute, func() { _ = j.command.Process.Kill() }).Stop()
	h.equal("exit code", j.wait(), 143)
}

func TestSIGTERMEndsAWrapperThatIsStuckStarting(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.must(syscall.Mkfifo(h.dir+"/settings", 0o600))
	h.write(map[string]string{"old.xml": "<testsuites/>"})
	j := h.start("true", "--settings=settings", "--junit=old.xml")
	settings, err := os.OpenFile(h.dir+"/settings", os.O_WRONLY, 0) // returns once the wrapper reads
	h.must(err)
	defer settings.Close()
	j.signal(syscall.SIGTERM)
	defer time.AfterFunc(time.Minute, func() { _ = j.command.Process.Kill() }).Stop()
	h.equal("exit code", j.wait(), 143)
	_, err = os.Stat(h.dir + "/old.xml")
	h.equal("the earlier run's XML is gone", os.IsNotExist(err), true)
}

func TestARefusalIsRecordedThoughNobodyReadsStderr(t *testing.T) {
	h := newHost(t, "1xgfx942")
	reader, stderr, err := os.Pipe()
	h.must(err)
	defer stderr.Close()
	h.must(reader.Close())
	wrapper := harness.Command(t, h.dir, h.env, "gpushard", "run", "--settings=absent", "--junit=t.xml", "--", "true")
	wrapper.Stderr = stderr
	h.equal("exit code", harness.ExitCode(t, wrapper.Run()), 125)
	h.contains(h.read("t.xml"), "cannot read the settings file")
}

func TestNestedWrappersShareTheTerminalWithTheShell(t *testing.T) {
	h := newHost(t, "1xgfx942").with("GPUSHARD_RETRIES=1")
	h.write(map[string]string{"session": `#!/bin/bash
set -m
trap : INT
gpushard run -- gpushard run -- sh -c 'echo ready; while read line; do echo "got $line"; done'
echo "suspended"
fg
`})
	j := h.background(harness.Command(t, h.dir, h.env, harness.Tool(t, "script"), "-qec", "./session", "/dev/null"))
	for _, step := range [][2]string{{"", "ready"}, {"one\n", "got one"}, {"\x1a", "suspended"}, {"two\n", "got two"}} {
		fmt.Fprint(j.input, step[0])
		for line := ""; !strings.HasSuffix(line, step[1]); {
			line = j.line()
		}
	}
	fmt.Fprint(j.input, "\x03")
	rest, err := io.ReadAll(j.lines)
	h.must(err)
	h.equal("retried after Ctrl-C", strings.Contains(string(rest), "retrying"), false)
	h.equal("exit code", j.wait(), 130)
}

func TestASupervisedCommandCannotHangOnAPrompt(t *testing.T) {
	h := newHost(t, "1xgfx942")
	j := h.background(harness.Command(t, h.dir, h.env, harness.Tool(t, "script"), "-qec",
		"gpushard run --health-check 'read answer < /dev/tty' -- false", "/dev/null"))
	h.contains(j.line(), "the health check exited", "/dev/tty")
}

func TestAnInteractiveShellCanHoldAGPU(t *testing.T) {
	h := newHost(t, "1xgfx942")
	j := h.background(harness.Command(t, h.dir, h.env, harness.Tool(t, "script"), "-qec", "gpushard run -- bash --norc", "/dev/null"))
	fmt.Fprintln(j.input, `[[ $- = *m* ]] && exit $((40 + GPUSHARD_LEASED_GPUS)); exit 1`)
	h.equal("exit code", j.wait(), 40)
}
