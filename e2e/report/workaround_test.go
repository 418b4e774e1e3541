package report_test

import (
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

const ringWorkaround = `[[workaround]]
name = "w"
match = "*"
cases = "Ring*"
env = { X = "1" }
reason = "r"
expires = 2999-01-01
`

const ringCases = `import os
from absl.testing import absltest
class Ring(absltest.TestCase):
    def test_first(self):
        if "CRASH" in os.environ:
            os._exit(3)
        if "SKIP" in os.environ:
            self.skipTest("no FP8")
        self.fail("wrong sum")
class Self(absltest.TestCase):
    def test_second(self): pass
if __name__ == "__main__":
    absltest.main()
`

func TestEveryGroupReachesTheFrameworksOwnFile(t *testing.T) {
	pytest := harness.Tool(t, "pytest")
	python := filepath.Join(filepath.Dir(pytest), "python3")
	f := newFolder(t, map[string]string{
		"gpushard.toml": ringWorkaround, "sub/test_it.py": ringCases, "sub/pytest.ini": "[pytest]\naddopts = --junitxml=ini.xml\n",
	})
	for file, command := range map[string][]string{
		"sub/ini.xml": {"sh", "-c", "cd sub && " + pytest},
		"absl.xml":    {python, "sub/test_it.py", "--xml_output_file", "./absl.xml"},
	} {
		f.run(append([]string{"gpushard", "run", "--"}, command...)...).Want(t, 1)
		f.holds(file, `tests="2" failures="1"`, "wrong sum", "test_second")

		// The file of the run before must not stand in for the group that wrote none.
		f.run(append([]string{"gpushard", "run", "--", "env", "CRASH=1"}, command...)...).Want(t, 3)
		if xml := f.holds(file, "exited with code 3", "test_second"); strings.Contains(xml, "wrong sum") {
			t.Errorf("%s is stale:\n%s", file, xml)
		}
	}
}

func TestVerifyCountsOnlyTestsThatRan(t *testing.T) {
	pytest := harness.Tool(t, "pytest")
	f := newFolder(t, map[string]string{
		"gpushard.toml": ringWorkaround, "test_it.py": ringCases, "s/lit.cfg": litConfig, "s/a.t": "REQUIRES: absent\nRUN: false\n",
	})
	f.env = f.env.With("GPUSHARD_LIT", harness.Lit(t, 19)).With("SKIP", "1").With("PATH", filepath.Dir(pytest)+":"+f.env.Get("PATH"))
	for _, command := range [][]string{
		{"litshim", "s"},
		{"gpushard", "run", "--", pytest, "test_it.py"},
		{"gpushard", "run", "--", pytest, "--collect-only", "test_it.py"},
		{"gpushard", "run", "--", pytest, "--collect-only", "-q", "test_it.py"},
		{"gpushard", "run", "--", pytest, "--setup-plan", "test_it.py"},
		{"gpushard", "pytest", "--collect-only", "test_it.py"},
		{"gpushard", "run", "--junit", "j.xml", "--", pytest, "-qq", "--junitxml=j.xml", "test_it.py"},
		{"gpushard", "run", "--", filepath.Join(filepath.Dir(pytest), "python3"), "test_it.py"},
	} {
		f.run(append([]string{"gpushard", "workarounds", "verify", "--runs", "2", "--"}, command...)...).Want(t, 2, "not tested", "skipped")
	}
}
