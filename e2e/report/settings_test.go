package report_test

import (
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

func TestARefusedStartFindsTheFolderThatTheSettingsName(t *testing.T) {
	f := newFolder(t, map[string]string{"build/CMakeCache.txt": "\nCMAKE_HOME_DIRECTORY:INTERNAL=src\n"})
	const named = "report-dir = 'r'\r\n"
	for _, refused := range []string{named + "retries = 'typo'\n", named + "[[test\n", "not TOML\n" + named} {
		for code, settings := range []string{0: named, 1: refused} {
			harness.WriteFiles(t, f.dir, map[string]string{"src/gpushard.toml": settings})
			f.run("gpushard", "exec", "--", "gpushard", "run", "--", "true", "build").Want(t, 2*code)
		}
		f.holds("src/r/summary.json", `"passed": 0`, `"failures": 1`)
	}
}

func TestOnlyAWholeSuiteWarnsOfAnUnusedRule(t *testing.T) {
	f := newFolder(t, map[string]string{
		"gpushard.toml":                 "[[test]]\nmatch = 'absent'\ncount = 2\n",
		"build/CTestTestfile.cmake":     "add_test(a true)\nsubdirs(sub)\n",
		"build/sub/CTestTestfile.cmake": "add_test(b true)\n",
		"CMakePresets.json": `{"version": 3, "configurePresets": [{"name": "c", "binaryDir": "build"}], "testPresets": [
			{"name": "all", "configurePreset": "c"}, {"name": "some", "inherits": "all", "filter": {"exclude": {"name": "a"}}}]}`,
		"tests/test_a.py": "def test_a(): pass\n", "tests/unit/test_b.py": "def test_b(): pass\n",
		"deep.ini": "[pytest]\ntestpaths = tests/unit\n", "two.ini": "[pytest]\ntestpaths = tests build\n",
	})
	tools := map[string][]string{
		"ctest":  {"gpushard", "ctest", "--ctest", harness.Ctest(t, harness.DebianCtest)},
		"pytest": {"gpushard", "exec", "--", harness.Pytest(t, 8)},
	}
	for line, want := range map[string]int{
		"ctest --test-dir build": 1, "ctest --test-dir build/sub": 0, "ctest --preset all": 1, "ctest --preset some": 0,
		"pytest": 1, "pytest tests/": 1, "pytest tests/unit": 0, "pytest -c deep.ini tests/unit": 1, "pytest -c two.ini tests": 0,
	} {
		words := strings.Fields(line)
		ran := f.run(append(tools[words[0]], words[1:]...)...).Want(t, 0)
		if got := strings.Count(ran.Stderr, "rule matched nothing"); got != want {
			t.Errorf("%s gave %d warnings, want %d:\n%s", line, got, want, ran.Stderr)
		}
	}
}
