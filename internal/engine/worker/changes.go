package worker

import (
	"maps"
	"slices"
	"strings"

	"gpushard/internal/base/environ"
)

// Changes turn one environment into another. Only they cross the socket, so values that JSON
// cannot carry stay as they are in the tool.
type Changes struct {
	Set   map[string]string `json:"set,omitempty"`
	Unset []string          `json:"unset,omitempty"`
}

// ChangesBetween returns what gpushard_hooks.channel.apply_changes must do.
func ChangesBetween(before, after environ.Env) Changes {
	old, set := variables(before), variables(after)
	for name, value := range set {
		if oldValue, had := old[name]; had && oldValue == value {
			delete(set, name)
		}
		delete(old, name)
	}
	return Changes{Set: set, Unset: slices.Sorted(maps.Keys(old))}
}

func variables(env environ.Env) map[string]string {
	values := make(map[string]string, len(env))
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	return values
}
