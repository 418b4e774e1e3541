package runner

import (
	"slices"
	"strings"

	"gpushard/internal/base/environ"
)

// ScriptVariable holds the private folder of the 'gpushard exec' that a process runs under.
const ScriptVariable = "GPUSHARD_EXEC"

// outsideScript keeps a runner inside a test from being taken over. It would wait for a lease of
// its own while the test held one.
func outsideScript(env environ.Env) environ.Env {
	dir := env.Get(ScriptVariable)
	if dir == "" {
		return env
	}
	if path := strings.Split(env.Get("PYTHONPATH"), ":"); slices.Contains(path, dir) {
		env = environ.Edits{{Name: "PYTHONPATH", After: dir}}.Undo(env)
	}
	return env.Without(ScriptVariable)
}
