package bazelrc

import (
	_ "embed"
	"strings"
)

// valuedFlags names, one to a line, the flags that take a value in any tested Bazel. Only this
// tells "--jobs 4" from "--stamp //target". An end-to-end test compares it with Bazel's own list.
//
//go:embed valued_flags.txt
var valuedFlags string

// TakesValue reports whether a flag, given with no "=", takes the next word as its value.
// Starlark flags and flags that no tested Bazel knows do not.
func TakesValue(name string) bool {
	for flag := range strings.Lines(valuedFlags) {
		if flag[:len(flag)-1] == name {
			return true
		}
	}
	return false
}

// currentName maps the old names that Bazel still accepts, among the flags that bear on caching.
func currentName(name string) string {
	switch name {
	case "experimental_strict_action_env":
		return "incompatible_strict_action_env"
	case "remote_http_cache":
		return "remote_cache"
	case "experimental_credential_helper", "experimental_credential_helper_timeout",
		"experimental_execution_log_compact_file", "experimental_guard_against_concurrent_changes",
		"experimental_remote_cache_async", "experimental_remote_cache_compression",
		"experimental_remote_download_outputs", "experimental_repository_cache":
		return strings.TrimPrefix(name, "experimental_")
	}
	return name
}

// longName returns the flag that a single letter stands for.
func longName(letter string) string {
	switch letter {
	case "c":
		return "compilation_mode"
	case "j":
		return "jobs"
	case "k":
		return "keep_going"
	case "s":
		return "subcommands"
	case "t":
		return "cache_test_results"
	}
	return letter
}

// Inherited returns the rc commands whose lines apply to command, the weakest first.
func Inherited(command string) []string {
	var parents []string
	switch command {
	case "coverage", "cquery", "fetch", "vendor":
		parents = []string{"build", "test"}
	case "test", "run", "aquery", "info", "clean", "config", "mobile-install", "print_action", "canonicalize-flags":
		parents = []string{"build"}
	}
	return append(append([]string{"always", "common"}, parents...), command)
}
