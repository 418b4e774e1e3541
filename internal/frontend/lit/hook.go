package lit

import (
	"strings"

	"gpushard/internal/base/environ"
)

// Variables for the processes between litshim and lit. The hook removes them from lit's environment.
const (
	hookVariable   = "GPUSHARD_LIT_HOOK"   // the hook's folder
	triedVariable  = "GPUSHARD_LIT_TRIED"  // programs taken for lit that may lead back to litshim
	pythonVariable = "GPUSHARD_LIT_PYTHON" // the interpreter that ran the stub
)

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
