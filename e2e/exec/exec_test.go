package exec_test

import (
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpushard/e2e/harness"
)

const callEveryRunner = `./lit suite; sh -c 'sh -c "pytest test_a.py"'; ctest --test-dir listed; gpushard run --name=r -- ./test.sh`

func TestEveryRunnerIsAPartOfOneReport(t *testing.T) {
	p := newProject(t, 4, everyRunner(t, leased+" | grep gfx942-2"))
	harness.WriteFiles(t, p.dir, map[string]string{"gpushard.toml": "report-dir = 'report'\n"})
	ran := p.exec(callEveryRunner+`; gpushard ctest --test-dir listed; gpushard exec -- gpushard pytest test_a.py; exit 7`, "--gpus=2").Want(t, 7, "ctest --test-dir listed")
	p.wantParts("lit s :: a.t=passed", "pytest test_a.py::test_a=passed", "ctest c=passed", "run r=passed", "ctest c (2)=passed", "pytest test_a.py::test_a (2)=passed")
	if strings.Count(ran.Stderr, "report: ") != 1 || strings.Contains(ran.Stderr, "warning") {
		t.Errorf("want one report and no warning:\n%s", ran.Stderr)
	}
	if xml := p.shards(); !strings.Contains(xml, "exited with code 7") || !strings.Contains(harness.ReadFile(t, p.path("report/index.html")), "<h2>Commands</h2>") {
		t.Errorf("the script's failure is not in the JUnit files, or the page has no commands:\n%s", xml)
	}
	harness.Run(t, p.dir, p.env, "gpushard", "report", "--merge", "--report-dir=merged", "report").Want(t, 1, "ctest --test-dir listed")
}

func TestTheExitCodeIsTheScriptsOwn(t *testing.T) {
	p := newProject(t, 1, everyRunner(t, "exit 1"))
	p.exec(callEveryRunner+"; true").Want(t, 0, "4 tests failed, but bash exited with 0")
	p.wantParts("lit s :: a.t=failed", "pytest test_a.py::test_a=failed", "ctest c=failed", "run r=failed")
	// A runner that gpushard has to refuse fails by itself, and the script goes on.
	p.exec(`pytest test_a.py; test $? = 125 || exit 9; ctest --test-dir listed; test $? != 0`, "--arch=gfx942", "--count=2").Want(t, 0)
	p.wantParts("pytest (pytest)=infrastructure", "ctest (ctest)=infrastructure")
}

func TestAPlainBuildNeedsNoGPU(t *testing.T) {
	p := newProject(t, 1, nil)
	p.env = p.env.With("HIP_VISIBLE_DEVICES", "-1")
	p.exec("ctest --version").Want(t, 0, "ctest version", "no lit, pytest, ctest, Bazel or 'gpushard run' was reached")
	harness.Run(t, p.dir, p.env, "gpushard", "exec", "--", "no-such-program").Want(t, 127, "no-such-program")
	harness.Run(t, p.dir, p.env, "gpushard", "exec").Want(t, 2, "no command")
}

func TestARunnerInsideATestSharesItsLease(t *testing.T) {
	files := everyRunner(t, `export OUTER="$GPUSHARD_LEASE"; cd inner && pytest test_inner.py && ctest`)
	files["inner/test_inner.py"] = "import os\ndef test_inner():\n    assert os.environ['GPUSHARD_LEASE'] == os.environ['OUTER']\n"
	files["inner/CTestTestfile.cmake"] = `add_test(inner sh -c [[test "$GPUSHARD_LEASE" = "$OUTER"]])` + "\n"
	p := newProject(t, 1, files)
	p.exec("set -e; "+callEveryRunner, "--jobs-per-gpu=1").Want(t, 0)
	p.wantParts("lit s :: a.t=passed", "pytest test_a.py::test_a=passed", "ctest c=passed", "run r=passed")
}

func TestTheScriptsOwnMasksAreHeeded(t *testing.T) {
	p := newProject(t, 4, everyRunner(t, `echo "${GPUSHARD_LEASE:-none}" | sed 's/.* //' >>seen`))
	p.exec(`set -e; for mask in 3 -1; do export HIP_VISIBLE_DEVICES=$mask; pytest test_a.py; ./lit suite; ctest --test-dir listed; done`).Want(t, 0)
	if got, want := harness.ReadFile(t, p.path("seen")), strings.Repeat("sim-gfx942-3\n", 3)+strings.Repeat("none\n", 3); got != want {
		t.Errorf("the tests saw\n%swant\n%s", got, want)
	}
}

func TestARunnerOutOfReachIsNamed(t *testing.T) {
	p := newProject(t, 1, everyRunner(t, leased+" || until grep -q \"$NAMED\" log; do sleep 0.05; done"))
	run := harness.Command(t, p.dir, p.env, "bash", "-c", `gpushard exec --report-dir=report -- bash -ec "$0" 2>log`, `
		NAMED=test-dir `+harness.Ctest(t, harness.DebianCtest)+` --test-dir listed
		NAMED=replaced PYTHONPATH=. python3 -m pytest test_a.py
		NAMED=mpytest PYTHONPATH=. python3 -mpytest test_a.py
		NAMED=cProfile PYTHONPATH=. python3 -m cProfile -o profile -m pytest test_a.py
		NAMED=drop python3 -E -m pytest test_a.py
		PYTHONPATH=. pytest test_a.py
		python3 "$(command -v pytest)" test_a.py`)
	if output, err := run.CombinedOutput(); err != nil {
		t.Fatal(err, string(output), harness.ReadFile(t, p.path("log")))
	}
	p.wantParts("ctest missed", "pytest missed", "pytest missed", "pytest missed", "pytest missed", "pytest test_a.py::test_a=passed", "pytest test_a.py::test_a (2)=passed")
}

func TestASettingsFileThatIsNotReadIsNamed(t *testing.T) {
	p := newProject(t, 2, map[string]string{"sub/test_a.py": "def test_a(): pass\n", "sub/gpushard.toml": "[[test]]\nmatch = '*'\ncount = 2\n"})
	const warning = "pytest ran without the rules in"
	p.exec("cd sub && pytest").Want(t, 0, warning, "sub/gpushard.toml")
	if ran := p.exec("cd sub && pytest", "--settings=sub/gpushard.toml").Want(t, 0); strings.Contains(ran.Stderr, warning) {
		t.Errorf("the file was read, and yet:\n%s", ran.Stderr)
	}
}

func TestEveryRunnerSharesTheJITCaches(t *testing.T) {
	p := newProject(t, 1, everyRunner(t, "printenv TRITON_CACHE_DIR >>seen"))
	p.exec("set -e; ./test.sh; "+callEveryRunner, "--jit-cache").Want(t, 0)
	if seen := strings.Fields(harness.ReadFile(t, p.path("seen"))); len(seen) != 5 || len(slices.Compact(seen)) != 1 {
		t.Errorf("the script and its four tests saw %q", seen)
	}
}

func TestDryRunListsEveryRunnersTests(t *testing.T) {
	p := newProject(t, 2, everyRunner(t, "touch ran"))
	var list struct{ Tests []struct{ Name string } }
	if err := json.Unmarshal([]byte(p.exec("set -e; "+callEveryRunner, "--dry-run", "--json").Want(t, 0).Stdout), &list); err != nil || len(list.Tests) != 4 {
		t.Errorf("listed %v, %v", list, err)
	}
	p.plain("test ! -e ran && test ! -e report").Want(t, 0)
}

func TestRerunReachesWhatAFailureCutOff(t *testing.T) {
	files := everyRunner(t, "true")
	files["test_b.py"] = "import os\ndef test_good(): pass\ndef test_bad(): assert os.path.exists('fixed')\n"
	p := newProject(t, 1, files)
	const script = "set -e; ./lit suite; ctest --test-dir listed; pytest test_a.py; pytest test_b.py; AGAIN=1 pytest test_a.py"
	p.exec(script).Want(t, 1, "--rerun-failed")
	p.exec(script, "--rerun-failed").Want(t, 1)
	p.exec("touch fixed; "+script, "--rerun-failed").Want(t, 0)
	p.wantParts("lit", "ctest", "pytest", "pytest test_b.py::test_bad=passed", "pytest test_a.py::test_a (2)=passed")
}

func TestRerunNeverPassesForWantOfTests(t *testing.T) {
	p := newProject(t, 1, map[string]string{
		"CTestTestfile.cmake": "add_test(good true)\nadd_test(bad false)\n",
		"gate/conftest.py":    "def pytest_sessionfinish(session):\n    if session.testscollected:\n        session.exitstatus = 1\n",
		"gate/test_a.py":      "def test_a(): pass\n",
	})
	p.exec("ctest").Want(t, 8)
	p.exec("sed -i s/bad/renamed/ CTestTestfile.cmake; ctest", "--rerun-failed").Want(t, 125, "selects none of the tests that failed, such as bad")
	// This pytest fails though its tests pass, as one does that checks its coverage.
	p.exec("pytest gate").Want(t, 1, "1 passed")
	p.exec("pytest gate", "--rerun-failed").Want(t, 1, "1 passed")
	p.plain("gpushard pytest --report-dir=alone gate; gpushard pytest --report-dir=alone --rerun-failed gate >log").Want(t, 1)
	p.plain("grep '1 passed' log").Want(t, 0)
}

func TestRerunRepeatsAPytestThatFailedThoughNoTestDid(t *testing.T) {
	p := newProject(t, 1, map[string]string{
		"gate/conftest.py": "skips = []\ndef pytest_runtest_logreport(report):\n    skips.append(report.skipped)\n" +
			"def pytest_sessionfinish(session):\n    if any(skips):\n        session.exitstatus = 1\n",
		"gate/test_a.py": "import pytest\n@pytest.mark.skip\ndef test_a(): pass\n",
		"test_b.py":      "import os\ndef test_b(): assert os.path.exists('fixed')\n",
	})
	const script = "pytest gate || failed=1; pytest test_b.py || failed=1; pytest -k absent test_b.py; exit ${failed:-0}"
	p.exec(script).Want(t, 1)
	p.plain("touch fixed; "+script).Want(t, 1)
	p.exec(script, "--rerun-failed").Want(t, 1)
	p.wantParts("pytest (pytest)=failed gate/test_a.py::test_a=skipped", "pytest test_b.py::test_b=passed", "pytest")
}

func TestRerunKeepsACoverageGateWhole(t *testing.T) {
	p := newProject(t, 1, map[string]string{
		"kernels.py":  "def add():\n    return 1\ndef mul():\n    return 2\n",
		".coveragerc": "[report]\nfail_under = 100\n",
		"test_a.py":   "import os, kernels\ndef test_add(): kernels.add()\ndef test_mul(): assert kernels.mul() and os.path.exists('fixed')\n",
	})
	p.env = harness.PytestEnv(t, 9).With("GPUSHARD_SIMULATE", "1xgfx942")
	p.exec("pytest --cov=kernels").Want(t, 1, "1 failed")
	p.exec("touch fixed; pytest --cov=kernels", "--rerun-failed").Want(t, 0, "2 passed")
}

func TestTheCasesOfEachCommandAreKept(t *testing.T) {
	p := newProject(t, 1, nil)
	p.env = p.env.With("DEPLOY_PASSWORD", "correct-horse-battery")
	p.exec(`for n in first second; do gpushard run --name=t --junit=j.xml -- sh -c "echo '<testsuite><testcase name=\"$n\"/></testsuite>' >j.xml" $DEPLOY_PASSWORD; done`).Want(t, 0)
	p.wantParts("run t=passed", "run t (2)=passed")
	if xml := p.shards(); strings.Count(xml, "<testcase") != 2 || !strings.Contains(xml, `"first"`) || !strings.Contains(xml, `"second"`) {
		t.Errorf("want each case once:\n%s", xml)
	}
	p.plain("! grep -r correct-horse report").Want(t, 0)
	p.exec(`gpushard run -- sh -c 'kill -9 $PPID'; true`).Want(t, 0, "without handing over")
	p.wantParts("run (run)=infrastructure")
}

func TestAStopReachesARunnerInAnotherProcess(t *testing.T) {
	p := newProject(t, 1, everyRunner(t, "touch started; sleep 600"))
	run := harness.Command(t, p.dir, p.env, "gpushard", "exec", "--report-dir=report", "--", "sh", "-c", "ctest --test-dir listed; sleep 600")
	if err := run.Start(); err != nil {
		t.Fatal(err)
	}
	for _, err := os.Stat(p.path("started")); err != nil; _, err = os.Stat(p.path("started")) {
		time.Sleep(20 * time.Millisecond)
	}
	_ = run.Process.Signal(syscall.SIGTERM)
	if code := harness.ExitCode(t, run.Wait()); code != 143 {
		t.Errorf("exit code %d", code)
	}
	p.wantParts("ctest (ctest)=infrastructure c=not_run")
}

func TestWhatTheScriptLeavesRunningStays(t *testing.T) {
	p := newProject(t, 1, everyRunner(t, "touch started; until [ -e ending ]; do sleep 0.05; done"))
	p.exec("sleep 600 >/dev/null 2>&1 & echo $! >pid; ctest --test-dir listed & until [ -e started ]; do sleep 0.05; done; touch ending").Want(t, 0)
	p.wantParts("ctest c=passed")
	text := strings.TrimSpace(harness.ReadFile(t, p.path("pid")))
	pid, _ := strconv.Atoi(text)
	if line, _ := os.ReadFile("/proc/" + text + "/cmdline"); !strings.HasPrefix(string(line), "sleep") || syscall.Kill(pid, syscall.SIGKILL) != nil {
		t.Error("the script's server did not outlast it")
	}
}
