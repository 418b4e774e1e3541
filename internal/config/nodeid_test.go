package config_test

import (
	"testing"

	"gpushard/internal/config"
)

func TestNodeIDsAreSelectedAsByPytestsArguments(t *testing.T) {
	const id = `tests/gemm/test_a.py::TestGemm::test_square[f16-a/b c\xe9]`
	for pattern, want := range map[string]bool{
		id: true, "tests/": true, "tests/gemm": true, "tests/gemm/test_a.py": true, "*/test_a.py::TestGemm": true,
		"*::test_square": true, "*::test_square[f16-*]": true, "**/tests/*": true,
		"tests/gem": false, "*::test_squar": false, "*::test_square[f32-*]": false, "*::test_squar[de]*": false, "*[f16-a": false,
	} {
		if got := (config.Selector{Match: []string{pattern}}).Matches(id); got != want {
			t.Errorf("%s: selected is %t, want %t", pattern, got, want)
		}
	}
}
