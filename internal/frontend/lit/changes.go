package lit

import (
	"maps"
	"slices"
	"strings"

	"gpushard/internal/base/environ"
)

// changes turn one environment into another. Only they cross the socket, so values that JSON
// cannot carry stay as they are in lit.
type changes struct {
	Set   map[string]string `json:"set,omitempty"`
	Unset []string          `json:"unset,omitempty"`
}

func changesBetween(before, after environ.Env) changes {
	old, set := variables(before), variables(after)
	for name, value := range set {
		if oldValue, had := old[name]; had && oldValue == value {
			delete(set, name)
		}
		delete(old, name)
	}
	return changes{Set: set, Unset: slices.Sorted(maps.Keys(old))}
}

func variables(env environ.Env) map[string]string {
	values := make(map[string]string, len(env))
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	return values
}

// passedNames lists the variables of lit's own environment that must get past its allowlist.
func passedNames(env environ.Env) []string {
	names := []string{}
	for name := range variables(env) {
		if strings.HasPrefix(name, "HSA_") || strings.HasPrefix(name, "GPUSHARD_") ||
			strings.HasSuffix(name, "_VISIBLE_DEVICES") || name == "CUDA_DEVICE_ORDER" {
			names = append(names, name)
		}
	}
	return names
}
