package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gpushard/internal/base/environ"
)

// LitVersions lists every tested lit release.
var LitVersions = []int{14, 15, 16, 19, 22}

// Lit returns the path of a lit release's script: conda-forge's for 22, and Debian's for the rest.
func Lit(t testing.TB, version int) string {
	t.Helper()
	path := fmt.Sprintf("/usr/lib/llvm-%d/build/utils/lit/lit.py", version)
	if version == 22 {
		path = filepath.Join(ToolsDir(), "conda", "bin", "lit")
	}
	if _, err := os.Stat(path); err != nil {
		Missing(t, fmt.Sprint("lit ", version))
	}
	return path
}

// LitEnv is Env with Debian's Python and FileCheck first on PATH, and none of the developer's lit options.
func LitEnv(t testing.TB) environ.Env {
	t.Helper()
	env := Env(t).Without("LIT_OPTS", "LIT_FILTER", "LIT_FILTER_OUT", "LIT_NUM_SHARDS", "LIT_RUN_SHARD", "LIT_MAX_WORKERS", "PYTHONPATH")
	return env.With("PATH", filepath.Dir(Binary(t, "litshim"))+":/usr/bin:/usr/lib/llvm-19/bin:"+env.Get("PATH"))
}
