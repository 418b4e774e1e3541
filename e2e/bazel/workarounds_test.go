package bazel_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

func workaround(name, match, more string) string {
	return fmt.Sprintf("[[workaround]]\nname = %q\nmatch = %q\n%s\nreason = 'a bug'\nexpires = 2999-01-01\n", name, match, more)
}

const flagsOn = `env = { FLAGS = "on" }`

// takeLog returns the sorted lines that tests have added to a shared file, and removes it.
func (w *workspace) takeLog(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(w.meet, name)
	lines := strings.Fields(harness.ReadFile(t, path))
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	slices.Sort(lines)
	return strings.Join(lines, " ")
}

func (w *workspace) workarounds(t *testing.T) {
	w = w.with("GPUSHARD_SETTINGS", "own.toml")
	for _, value := range []string{"one", "two"} {
		w.write(t, "own.toml", workaround("w", "//core:show", fmt.Sprintf("env = { FLAGS = %q }", value)))
		w.gpushard(t, "test //core:show").Want(t, 0, "flags="+value)
		w.wantCached(t, "//core:show", false)
	}
	if used := w.report(t).Workarounds; len(used) != 1 || used[0].Uses != 1 {
		t.Errorf("workarounds = %+v", used)
	}
}

func (w *workspace) workaroundCases(t *testing.T) {
	python := filepath.Join(harness.ToolsDir(), "conda", "bin", "python")
	if _, err := os.Stat("/usr/include/gtest"); err != nil || exec.Command(python, "-c", "import absl").Run() != nil {
		harness.Missing(t, "googletest, and Python with absl")
	}
	w.run(t, harness.Tool(t, "g++"), "cases/cases.cc", "-o", filepath.Join(w.meet, "googletest"), "-lgtest_main", "-lgtest", "-pthread").Want(t, 0)
	w = w.with("GPUSHARD_SETTINGS", "own.toml")
	w.write(t, "own.toml", workaround("some", "//cases:all", flagsOn+"\ncases = 'Context*'"))
	for framework, filter := range map[string]string{"googletest": "*kept*", "absltest": "kept"} {
		w.gpushard(t, "--gpus 1 test //cases:"+framework, "--test_filter="+filter, "--test_env=PYTHON="+python).Want(t, 0)
		if got, want := w.takeLog(t, framework+".log"), "a=on b=on c= d="; got != want {
			t.Errorf("%s ran %q, want %q", framework, got, want)
		}
		wantText(t, w.wantInShard(t, "//cases:"+framework+" (shard 2 of 2)", 1), "[some]", "[other cases]")
	}
}

func (w *workspace) verify(t *testing.T) {
	w = w.with("GPUSHARD_SETTINGS", "own.toml")
	w.write(t, "own.toml", workaround("needed", "//cases:needs_it", flagsOn)+workaround("outgrown", "//cases:outgrew_it", flagsOn))
	const tests = "test //cases:needs_it //cases:outgrew_it //cases:unaffected"
	w.run(t, strings.Fields("gpushard workarounds verify --runs 2 -- gpushard bazel "+tests)...).
		Want(t, 1, "needed: still needed", "outgrown: no failure in 2 runs")
	if got, want := w.takeLog(t, "trials"), "needs_it= outgrew_it= outgrew_it="; got != want {
		t.Errorf("the trials ran %q, want %q", got, want)
	}
	// Bazel took the tests that the trials left out for passes, which must not be served now.
	w.gpushard(t, tests).Want(t, 3)
	if got, want := w.takeLog(t, "trials"), "needs_it=on outgrew_it=on unaffected"; got != want {
		t.Errorf("the run after them ran %q, want %q", got, want)
	}
}
