// Package cli_test checks what every command has in common: its help, and the form of its JSON.
package cli_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/golden"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
)

// helpOf maps each command, such as "gpushard cache doctor", to its help.
func helpOf(t *testing.T, env environ.Env, path ...string) map[string]string {
	t.Helper()
	text := harness.Run(t, "/", env, slices.Concat([]string{"gpushard", "help"}, path)...).Want(t, 0).Stdout
	all := map[string]string{strings.Join(slices.Concat([]string{"gpushard"}, path), " "): text}
	_, list, _ := strings.Cut(text, "Available Commands:\n")
	list, _, _ = strings.Cut(list, "\n\n")
	for line := range strings.Lines(list) {
		if name := strings.Fields(line)[0]; name != "help" && name != "completion" { // those are cobra's
			for command, help := range helpOf(t, env, append(slices.Clone(path), name)...) {
				all[command] = help
			}
		}
	}
	return all
}

func TestGoldenHelp(t *testing.T) {
	env := harness.Env(t)
	all := helpOf(t, env)
	all["litshim"] = harness.Run(t, "/", env, "litshim", "--gpu-help").Want(t, 0).Stdout
	stale, _ := filepath.Glob(golden.Path("help/*"))
	for command, help := range all {
		file := "help/" + strings.ReplaceAll(command, " ", "-") + ".txt"
		stale = slices.DeleteFunc(stale, func(path string) bool { return path == golden.Path(file) })
		t.Run(command, func(t *testing.T) { golden.Assert(t, help, file, "scripts/update-golden accepts the change") })
	}
	for _, path := range stale {
		if !golden.FlagUpdate() || os.Remove(path) != nil {
			t.Errorf("%s is the help of no command; scripts/update-golden removes it", path)
		}
	}
}
