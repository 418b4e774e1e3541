package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gpushard/internal/base/environ"
)

// PytestVersions lists every tested pytest release. 7 and 9 have xdist and the other plugins, and 8 has none.
var PytestVersions = []int{7, 8, 9}

// Pytest returns the path of a pytest release's script: Debian's for 7, and conda-forge's for the rest.
func Pytest(t testing.TB, version int) string {
	t.Helper()
	path := filepath.Join(ToolsDir(), fmt.Sprint("pytest-", version), "bin", "pytest")
	if version == 7 {
		path = "/usr/bin/pytest"
	}
	if _, err := os.Stat(path); err != nil {
		Missing(t, fmt.Sprint("pytest ", version))
	}
	return path
}

// PytestEnv is Env with that release and its Python first on PATH, and none of the developer's pytest options.
func PytestEnv(t testing.TB, version int) environ.Env {
	t.Helper()
	env := Env(t).Without("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTHONPATH", "PYTHONHASHSEED", "PYTHONDONTWRITEBYTECODE", "MASTER_PORT")
	return env.With("PATH", filepath.Dir(Pytest(t, version))+":"+env.Get("PATH")).With("COLUMNS", "200")
}
