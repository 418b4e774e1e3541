package lit_test

import (
	"strings"
	"syscall"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

func TestMaxFailuresStopsEarlierTestsToo(t *testing.T) {
	forEachLit(t, func(t *testing.T, version int) {
		s := newSuite(t, version, map[string]string{"a": "%hang", "b": "%await hung; false", "c": "true"})
		s.run("--max-failures=1", "--order=lexical", "--xunit-xml-output=lit.xml").
			Want(t, 1, "reached maximum number of test failures", "Skipped: 2", "Failed : 1")
		s.wantStatuses(statuses{"a": result.NotRun, "b": result.Failed, "c": result.NotRun})
		s.wantEqual(2, strings.Count(s.read("lit.xml"), "<skipped"))
		s.wantEqual(true, s.report().Interrupted)
		s.wantNothingLeft()
	})
}

func TestASignalEndsTheRunWithReportsWritten(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		for _, viaShell := range []bool{false, true} {
			s := newSuite(t, 19, map[string]string{"a": "true", "b": "trap '' INT TERM; %hang b", "c": "%hang c", "d": "true"})
			args := []string{"--order=lexical", "--xunit-xml-output=lit.xml", "tests"}
			if viaShell {
				args = append([]string{"--gpu-exec", "--", "sh", "-c", `python3 "$GPUSHARD_LIT" "$@"; sleep 600`, "sh"}, args...)
			}
			r := s.start(args...)
			s.awaitFiles("b", "c")
			if err := r.command.Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
			r.wait().Want(t, 128+int(signal), "interrupted by user", "Skipped: 3")
			s.wantStatuses(statuses{"a": result.Passed, "b": result.NotRun, "c": result.NotRun, "d": result.NotRun, "(lit)": result.Infrastructure})
			s.wantEqual(3, strings.Count(s.read("lit.xml"), "<skipped"))
			s.wantNothingLeft()
		}
	}
}

func TestAKilledWorkerCostsOnlyItsTest(t *testing.T) {
	forEachLit(t, func(t *testing.T, version int) {
		s := newSuite(t, version, map[string]string{
			"a": "%hang & %await hung; kill -9 $PPID; wait",
			"b": "for pid in $(cat %top/pids); do test ! -e /proc/$pid || exit 1; done",
		})
		s.run("--gpus=0", "--order=lexical").Want(t, 1, "UNRESOLVED: s :: a.t", "PASS: s :: b.t", "worker")
		s.wantStatuses(statuses{"a": result.Crashed, "b": result.Passed})
		s.wantNothingLeft()
	})
}

func TestAKilledLitStillLeavesAReport(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{
		"a": "%hang & %await hung; kill -9 $LIT_PID; wait", "b": "true",
		"lit.cfg": `config.environment["LIT_PID"] = str(os.getpid())`,
	})
	s.env = s.env.With("LIT_PRESERVES_TMP", "1")
	s.run("--gpus=0", "--order=lexical").Want(t, 128+int(syscall.SIGKILL))
	s.wantStatuses(statuses{"a": result.NotRun, "b": result.NotRun, "(lit)": result.Failed})
	s.wantNothingLeft()
}

func TestKillingLitshimEndsTestsBeforeTheirGPUsAreHandedOn(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "%hang"})
	r := s.start("--gpus=0", "tests")
	s.awaitFiles("hung")
	if err := r.command.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	// A process that has closed its files is past using a GPU.
	const check = `for pid in $(cat pids); do test ! -e /proc/$pid/fd/1 || exit 1; done`
	harness.Run(t, s.dir, s.env, "gpushard", "run", "--gpus=0", "--wait=60s", "--", "sh", "-c", check).Want(t, 0)
	r.wait().Want(t, 128+int(syscall.SIGKILL))
}

func TestStragglersEndWithTheirTest(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"internal", "external"} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			s := newSuite(t, 19, map[string]string{
				"a-keeps-stdout": "sh -c '%hang one & %await one'",
				"b-daemon":       "sh -c '%hang two >/dev/null 2>&1 & %await two'\nRUN: sh -c 'kill -0 $(tail -1 %top/pids)'",
				"c-none-left":    "sh -c 'for pid in $(cat %top/pids); do test ! -e /proc/$pid || exit 1; done'",
				"d-awaits-death": "sh -c 'sleep 0.1 & echo $! > %top/orphan'\nRUN: sh -c 'while kill -0 $(cat %top/orphan); do sleep 0.05; done'",
			})
			s.run("--gpus=0", "--order=lexical", "-a", "-Dshell="+shell).Want(t, 0, "kept a finished command's output open")
			s.wantNothingLeft()
		})
	}
}

func TestTimeoutsNeedNoPsutil(t *testing.T) {
	forEachLit(t, func(t *testing.T, version int) {
		s := newSuite(t, version, map[string]string{"a": "%hang"})
		s.write("site/psutil.py", "raise ImportError\n")
		s.env = s.env.With("PYTHONPATH", s.path("site"))
		s.run("--timeout=1").Want(t, 1, "TIMEOUT: s :: a.t")
		s.wantStatuses(statuses{"a": result.TimedOut})
		s.wantNothingLeft()
	})
}

func TestGPUTimeoutEndsAHungTestAndKeepsItsOutput(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 22, map[string]string{
		"a": "echo last words | tr a-z A-Z; %hang\nXFAIL: *", "b": "true",
	})
	s.write("gpushard.toml", "[[test]]\nmatch = 'b.t'\ntimeout = '90s'\n")
	s.run("--gpu-timeout=2s", "--gpus=0", "--order=lexical").Want(t, 1, "TIMEOUT: s :: a.t", "LAST WORDS")
	s.wantStatuses(statuses{"a": result.TimedOut, "b": result.Passed})
	s.wantNothingLeft()
}

func TestAFormatThatNeverReturnsIsEndedToo(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{
		"a":       "true",
		"lit.cfg": "import sys; sys.path.append(top); import spin; config.test_format = spin.Format()",
	})
	// A regular expression that backtracks holds the interpreter's lock, so the worker cannot stop itself.
	s.write("spin.py", "import re, lit.formats\nclass Format(lit.formats.ShTest):\n"+
		"    def execute(self, *_):\n        re.match('(a+)+b', 'a' * 99)\n")
	s.run("--gpu-timeout=200ms").Want(t, 1, "TIMEOUT: s :: a.t")
}

func TestLitsTimeoutHoldsForAFormatThatIgnoresIt(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{
		"hangs": "true", "steps": "true",
		"lit.cfg": "import sys; sys.path.append(top); import own; config.test_format = own.Format()",
	})
	// A format may also give the whole timeout to each of its commands, as lit does to each retry.
	s.write("own.py", `import lit.formats, lit.Test, lit.util
class Format(lit.formats.ShTest):
    def execute(self, test, lit_config):
        if "hangs" in test.getFullName():
            lit.util.executeCommand(["sleep", "600"])
        for _ in range(7):
            lit.util.executeCommand(["sleep", "1"], timeout=lit_config.maxIndividualTestTime)
        return lit.Test.PASS, ""
`)
	s.run("--timeout=5").Want(t, 1, "TIMEOUT: s :: hangs.t")
	s.wantStatuses(statuses{"hangs": result.TimedOut, "steps": result.Passed})
}

func TestOnlyAWholeSuiteWarnsOfAnUnusedRule(t *testing.T) {
	t.Parallel()
	s := newSuite(t, 19, map[string]string{"a": "true", "b": "true"})
	s.write("gpushard.toml", "[[test]]\nmatch = 'typo'\ncount = 0\n")
	for args, want := range map[string]int{"tests": 1, "tests/a.t": 0, "--filter=a.t tests": 0} {
		s.wantEqual(want, strings.Count(s.start(strings.Fields(args)...).wait().Want(t, 0).Stderr, "gpushard.toml:1"))
	}
}
