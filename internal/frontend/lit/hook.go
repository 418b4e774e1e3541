package lit

import (
	"os"
	"strings"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/python"
)

// Variables for the processes between litshim and lit. The hook removes them from lit's environment.
const (
	hookVariable   = "GPUSHARD_LIT_HOOK"   // the hook's folder
	triedVariable  = "GPUSHARD_LIT_TRIED"  // programs taken for lit that may lead back to litshim
	pythonVariable = "GPUSHARD_LIT_PYTHON" // the interpreter that ran the stub
)

// underHook reports whether a lit started with env would go to a litshim that is already running.
func underHook(env environ.Env) bool {
	dir := env.Get(hookVariable)
	_, err := os.Stat(python.Hook{Dir: dir}.Socket("lit"))
	return dir != "" && err == nil && strings.Contains(env.Get("PYTHONPATH"), dir)
}

// passedNames lists the variables of lit's own environment that must get past its allowlist.
func passedNames(env environ.Env) []string {
	names := []string{}
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "HSA_") || strings.HasPrefix(name, "GPUSHARD_") ||
			strings.HasSuffix(name, "_VISIBLE_DEVICES") || name == "CUDA_DEVICE_ORDER" {
			names = append(names, name)
		}
	}
	return names
}
