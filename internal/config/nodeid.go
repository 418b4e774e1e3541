package config

import (
	"path"
	"strings"
)

var plainText = strings.NewReplacer(`\`, `\\`, `[`, `\[`, `]`, `\]`)

// MatchPlain matches a glob in which only * and ? are special.
func MatchPlain(pattern, name string) bool { return matchGlob(plainText.Replace(pattern), name) }

// isNodeID reports whether a name is pytest's, as in tests/test_gemm.py::TestGemm::test_square[f16].
func isNodeID(name string) bool {
	file, _, found := strings.Cut(name, "::")
	return found && path.Ext(file) != "" && !strings.Contains(file, " ")
}

// matchNodeID selects as pytest's arguments do: an item, or its function, class, file or folder.
func matchNodeID(pattern, id string) bool {
	pattern = strings.TrimSuffix(pattern, "/")
	function, _, _ := strings.Cut(id, "[")
	for end := range len(function) {
		if (function[end] == '/' || strings.HasPrefix(function[end:], "::")) && MatchPlain(pattern, function[:end]) {
			return true
		}
	}
	return MatchPlain(pattern, function) || MatchPlain(pattern, id)
}
