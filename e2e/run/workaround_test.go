package run_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

const workarounds = `
[[workaround]]
name = "scan-crash"
match = "suite"
cases = ["Context*", "test_lone"]
env-append = { XLA_FLAGS = "--off" }
reason = "compiler crash"
expires = 2999-01-01

[[workaround]]
name = "old"
match = "whole"
env = { MODE = "safe" }
reason = "driver bug"
expires = 2020-01-01
`

// Each framework's cases log their name and XLA_FLAGS, and the one named in FAIL fails.
const (
	googleTestSource = `#include <gtest/gtest.h>
#include <fstream>
static void Log(std::string name) {
  std::ofstream("log", std::ios::app) << name << "=" << getenv("XLA_FLAGS") << "\n";
  EXPECT_NE(name, getenv("FAIL"));
}
TEST(Context, test_a) { Log("a"); }
TEST(Context, test_slow) { Log("slow"); }
TEST(Plain, test_b) { Log("b"); }
TEST(Plain, test_lone) { Log("lone"); }
`
	pythonSource = `import os
from absl.testing import absltest
def log(name):
    with open("log", "a") as file:
        file.write(f"{name}={os.environ['XLA_FLAGS']}\n")
    assert name != os.environ["FAIL"]
class Context(absltest.TestCase):
    def test_a(self): log("a")
    def test_slow(self): log("slow")
class Plain(absltest.TestCase):
    def test_b(self): log("b")
    def test_lone(self): log("lone")
if __name__ == "__main__":
    absltest.main()
`
)

// cases runs a command as the test "suite", and returns what its cases logged.
func (h host) cases(wantCode int, argv ...string) string {
	h.Helper()
	h.write(map[string]string{"log": ""})
	h.gpushard(append([]string{"run", "--name=suite", "--junit=t.xml", "--"}, argv...)...).Want(h, wantCode, "applying workaround scan-crash: compiler crash")
	return h.read("log")
}

func sortedLines(text string) string {
	return strings.Join(slices.Sorted(slices.Values(strings.Split(strings.TrimSpace(text), "\n"))), ",")
}

func TestCasesRunOnceEachInTheirGroup(t *testing.T) {
	python := filepath.Join(harness.ToolsDir(), "conda", "bin", "python")
	for framework, c := range map[string]struct {
		argv, onlyAAndB, onlyB []string
		shards                 string
	}{
		"googletest": {
			[]string{"./cases", "--gtest_output=xml:t.xml"},
			[]string{"--gtest_filter=*_a:Plain.*-*lone"},
			[]string{"--gtest_filter=*_b"},
			"GTEST",
		},
		"pytest": {
			[]string{python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--junitxml=t.xml", "cases_test.py"},
			[]string{"-k", "not slow and not lone"},
			[]string{"cases_test.py::Plain::test_b", "-k", "test_b"},
			"",
		},
		"absltest": {
			[]string{python, "cases_test.py", "--xml_output_file=./t.xml"},
			[]string{"Context.test_a", "Plain.test_b"},
			[]string{"--", "-k", "test_b"},
			"TEST",
		},
	} {
		t.Run(framework, func(t *testing.T) {
			h := newHost(t, "2xgfx942").with("XLA_FLAGS=--own", "FAIL=none")
			h.write(map[string]string{"gpushard.toml": workarounds, "cases.cc": googleTestSource, "cases_test.py": pythonSource})
			if framework == "googletest" {
				if _, err := os.Stat("/usr/include/gtest"); err != nil {
					harness.Missing(t, "googletest")
				}
				harness.Run(t, h.dir, h.env, harness.Tool(t, "g++"), "cases.cc", "-o", "cases", "-lgtest_main", "-lgtest", "-pthread").Want(t, 0)
			} else if exec.Command(python, "-c", "import absl, pytest").Run() != nil {
				harness.Missing(t, "Python with pytest and absl")
			}

			const all = "a=--own --off,b=--own,lone=--own --off,slow=--own --off"
			h.equal("all cases", sortedLines(h.cases(0, c.argv...)), all)
			h.contains(h.read("t.xml"), "[scan-crash]", "[other cases]", `tests="4"`)
			h.with("FAIL=a").gpushard(append([]string{"run", "--name=suite", "--"}, c.argv...)...).Want(t, 1)
			h.contains(h.read("t.xml"), `tests="4" failures="1"`) // the framework's own file, with no --junit
			h.equal("the user's filter", sortedLines(h.cases(0, slices.Concat(c.argv, c.onlyAAndB)...)), "a=--own --off,b=--own")
			h.equal("an empty group", sortedLines(h.cases(0, slices.Concat(c.argv, c.onlyB)...)), "b=--own")
			for _, failing := range []string{"a", "b"} {
				h.equal("with a failure", sortedLines(h.with("FAIL="+failing).cases(1, c.argv...)), all)
			}
			if c.shards != "" {
				shard := func(index string) string {
					return h.with(c.shards+"_TOTAL_SHARDS=2", c.shards+"_SHARD_INDEX="+index).cases(0, c.argv...)
				}
				h.equal("over two shards", sortedLines(shard("0")+shard("1")), all)
			}
		})
	}
}

func TestAnExpiredWorkaroundAppliesButWarns(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.write(map[string]string{"gpushard.toml": workarounds})
	h.run(`echo "[$MODE]"`, "--name=whole", "--junit=t.xml", "--report-dir=report").Want(t, 0, "[safe]", "old expired on 2020-01-01")
	h.contains(h.read("t.xml"), `value="old"`)
	h.contains(h.read("report/summary.json"), "driver bug")
	h.equal("another test", h.run(`echo "[$MODE]"`, "--name=other"), harness.Result{Stdout: "[]\n"})
	h.gpushard("workarounds", "list").Want(t, 0, "2020-01-01 (expired)", "Context*")
	h.gpushard("workarounds", "list", "--check", "--json").Want(t, 1, `"expired": true`, "expired: old")
}

func TestVerify(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.write(map[string]string{"gpushard.toml": workarounds, "ci": `#!/bin/sh
gpushard run --name unaffected -- touch unaffected
gpushard run --name whole -- sh -c 'echo "[$MODE]" >> attempts; [ $(wc -l < attempts) != "$FAIL_AT" ]'
`})
	h.with("GPUSHARD_REPORT_DIR=real").gpushard("workarounds", "verify", "--runs=5", "old", "--", "./ci").Want(t, 1, "old: no failure in 5 runs", "45.1%")
	if _, err := os.Stat(h.dir + "/real"); err == nil {
		t.Error("a trial wrote to the report folder of real runs")
	}
	h.equal("attempts", h.attempts(), "[] [] [] [] []")
	h.with("FAIL_AT=7").gpushard("workarounds", "verify", "old", "--", "./ci").Want(t, 0, "old: still needed; run 2")
	h.gpushard("workarounds", "verify", "scan-crash", "--", "./ci").Want(t, 2, "matched nothing")
	h.gpushard("workarounds", "verify", "--name=whole", "old", "--", "no-such-test").Want(t, 2, "could not run")
	h.gpushard("workarounds", "verify", "olt", "--", "./ci").Want(t, 2, `the nearest is "old"`)
	if _, err := os.Stat(h.dir + "/unaffected"); err == nil {
		t.Error("an unaffected test ran")
	}
}

func TestAnEmptyGroupDoesNotEndAScript(t *testing.T) {
	python := filepath.Join(harness.ToolsDir(), "conda", "bin", "python")
	if exec.Command(python, "-c", "import absl, pytest").Run() != nil {
		harness.Missing(t, "Python with pytest and absl")
	}
	h := newHost(t, "1xgfx942").with("XLA_FLAGS=--own", "FAIL=a", "PYTHON="+python)
	h.write(map[string]string{"gpushard.toml": workarounds, "cases_test.py": pythonSource})
	const script = `$PYTHON -m pytest -W error -p no:cacheprovider -k test_b; $PYTHON cases_test.py Plain.test_b; $PYTHON cases_test.py Context.test_a`
	h.equal("cases", sortedLines(h.cases(1, "sh", "-ec", script)), "a=--own --off,b=--own,b=--own")
}

func TestATestThatCannotSelectCasesIsPointedOut(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.write(map[string]string{"gpushard.toml": workarounds})
	h.run("true", "--name=suite").Want(t, 0, "may have run every case")
}

func TestVerifyMissesNoFailure(t *testing.T) {
	h := newHost(t, "1xgfx942")
	h.write(map[string]string{"gpushard.toml": workarounds})
	for _, script := range []string{`gpushard run -- test "$MODE" = safe`, "echo invalid device function; exit 1"} {
		h.gpushard("workarounds", "verify", "--name=whole", "old", "--", "sh", "-c", script).Want(t, 0, "still needed")
	}
	h.with("TEST_TARGET=//:other", "TEST_SHARD_STATUS_FILE=sharded").gpushard("workarounds", "verify", "old", "--", "gpushard", "run", "true").Want(t, 2)
	h.read("sharded")
}
