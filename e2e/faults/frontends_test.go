package faults_test

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"gpushard/e2e/harness"
)

// frontEnd adapts one front end to the table of faults. Settings reach it as GPUSHARD_* variables.
type frontEnd struct {
	name string
	// command writes what the front end needs into s.dir, and returns the line that runs
	// s.script as its one test. It may add to s.env.
	command func(s *scene) []string
	// thenFail, if set, returns a line whose test passes, and which then fails.
	thenFail func(s *scene) []string
	// junit is the shell word for the file from which the test's own cases are read, if there is one.
	junit string
	// skip is the shell text with which the test skips itself, if it can.
	skip string
	// unsupervised means that no helper process stands between the front end and its test.
	unsupervised bool
	// killsWrapper means that the tool kills what holds the lease for its test, and does not wait for it to end.
	killsWrapper bool
	// timeout replaces usualTimeout.
	timeout time.Duration
	// only, if set, names the faults that it can afford. They are tried one at a time, in this order.
	only []string
}

// frontEnds gives each its own server or other shared state, which ends with t.
func frontEnds(t *testing.T) []frontEnd {
	return []frontEnd{
		runFrontEnd, litFrontEnd, pytestFrontEnd, ctestFrontEnd, execFrontEnd, sweepFrontEnd, benchFrontEnd,
		// A server runs one command at a time, so two share Bazel's faults. The long waits come first,
		// while the other front ends have the CPU.
		bazelFrontEnd(t, "unkillable test and a timeout", "failure after a pass", "XML past the limit", "torn XML", "unknown status", "skip after a fault", "printed secret", "named lock"),
		bazelFrontEnd(t, "unkillable test and a signal", "stalled reader and a signal", "exit 0 on a signal", "closed pipe",
			"refused start", "folder in use", "torn quarantine file"),
	}
}

const skipItsCase = `echo '<testsuite><testcase name="a"><skipped/></testcase></testsuite>' >`

var runFrontEnd = frontEnd{
	name:    "run",
	command: func(s *scene) []string { return []string{"gpushard", "run", "--junit=cases.xml", "--", s.script} },
	thenFail: func(*scene) []string {
		return []string{"gpushard", "run", "--junit=cases.xml", "--", "sh", "-c", `echo '<testsuite><testcase name="a"/></testsuite>' >cases.xml; exit 3`}
	},
	junit: "cases.xml", skip: skipItsCase + "cases.xml", unsupervised: true,
}

var litFrontEnd = frontEnd{
	name:    "litshim",
	command: func(s *scene) []string { return []string{"litshim", "--gpu-lit", litSuite(s), "-v", "suite"} },
	thenFail: func(s *scene) []string {
		return []string{"litshim", "--gpu-exec", "--", "sh", "-c", `python3 "$0" suite && exit 3`, litSuite(s)}
	},
}

func litSuite(s *scene) (lit string) {
	s.write("suite/lit.cfg", "import lit.formats\nconfig.name, config.suffixes, config.test_format = 's', ['.t'], lit.formats.ShTest()\n")
	s.write("suite/a.t", "RUN: "+s.script+"\n")
	return harness.Lit(s, 19)
}

var pytestFrontEnd = frontEnd{
	name:    "pytest",
	command: pytestCommand,
	skip:    "exit 77",
	thenFail: func(s *scene) []string {
		s.write("conftest.py", "def pytest_sessionfinish(session):\n    session.exitstatus = 3\n")
		return pytestCommand(s)
	},
}

func pytestCommand(s *scene) []string {
	s.env = s.env.With("PATH", filepath.Dir(harness.Pytest(s, 8))+":"+s.env.Get("PATH"))
	s.write("test_a.py", fmt.Sprintf("import pytest, subprocess\ndef test_a():\n    code = subprocess.call(%q)\n"+
		"    if code == 77: pytest.skip('not here')\n    assert code == 0\n", s.script))
	return []string{"gpushard", "pytest", "test_a.py"}
}

var ctestFrontEnd = frontEnd{
	name:     "ctest",
	skip:     "echo not here",
	command:  func(s *scene) []string { return ctestCommand(s, "") },
	thenFail: func(s *scene) []string { return ctestCommand(s, "add_test(b no-such-program)") },
}

func ctestCommand(s *scene, moreTests string) []string {
	s.write("CTestTestfile.cmake", fmt.Sprintf("add_test(a %q)\nset_tests_properties(a PROPERTIES SKIP_REGULAR_EXPRESSION \"not here\")\n%s\n", s.script, moreTests))
	return []string{"gpushard", "ctest", "--ctest", harness.Ctest(s, harness.DebianCtest), "--verbose"}
}

// execFrontEnd reaches its test through a gpushard in another process, which has to hand its results over.
var execFrontEnd = frontEnd{
	name: "exec",
	command: func(s *scene) []string {
		return []string{"gpushard", "exec", "--", "sh", "-c", `gpushard run --junit=cases.xml -- "$0" && echo done`, s.script}
	},
	thenFail: func(s *scene) []string {
		return []string{"gpushard", "exec", "--", "sh", "-c", `gpushard run -- "$0" && exit 3`, s.script}
	},
	junit: "cases.xml", skip: skipItsCase + "cases.xml",
}

var sweepFrontEnd = frontEnd{
	name: "sweep",
	command: func(s *scene) []string {
		return []string{"gpushard", "sweep", "--grid=n=1", "--out=out/results.tsv", "--run", "exec " + s.script + " {n}"}
	},
}

var benchFrontEnd = frontEnd{
	name: "bench", unsupervised: true,
	timeout: 5 * usualTimeout, // it covers a whole series of 22 runs
	command: func(s *scene) []string {
		return []string{"gpushard", "bench", `--metric=took (\d+)`, "--against=echo took 1", "--", "sh", "-c", `"$0" && echo took 1`, s.script}
	},
}

// bazelFrontEnd has one workspace and server for the faults named. It uses no sandbox, so that the
// table can see the test's processes.
func bazelFrontEnd(t *testing.T, faults ...string) frontEnd {
	root, shutDown := harness.Dir(t), sync.Once{}
	command := func(s *scene, targets ...string) []string {
		bazel := harness.Bazel(s, harness.Bazel7)
		harness.WriteFiles(s, root, map[string]string{
			"w/WORKSPACE": "",
			"w/.bazelrc": fmt.Sprintf("startup --output_base=%s/out --max_idle_secs=300 --host_jvm_args=-XX:TieredStopAtLevel=1\n"+
				"build --spawn_strategy=local --keep_going\ntest --test_output=all --nocache_test_results --test_env=%s\n", root, secretVariable),
			"w/script.bzl": harness.ReadFile(s, "../bazel/testdata/workspace/script.bzl"),
			"w/BUILD": fmt.Sprintf("load(':script.bzl', 'script_test')\nscript_test(name = 'a', script = 'exec %s')\n"+
				"genrule(name = 'broken', outs = ['never'], cmd = 'false')\n", s.script),
		})
		s.workDir, s.env = root+"/w", s.env.With("PATH", filepath.Dir(bazel)+":"+s.env.Get("PATH")).With("HOME", root)
		shutDown.Do(func() { t.Cleanup(func() { harness.Run(t, s.workDir, s.env, bazel, "shutdown") }) })
		return append([]string{"gpushard", "bazel", "test"}, targets...)
	}
	return frontEnd{
		name:         "bazel",
		command:      func(s *scene) []string { return command(s, ":a") },
		thenFail:     func(s *scene) []string { return command(s, ":a", ":broken") },
		junit:        "$XML_OUTPUT_FILE",
		skip:         skipItsCase + "$XML_OUTPUT_FILE",
		killsWrapper: true,
		only:         faults,
	}
}
