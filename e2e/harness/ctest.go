package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// CtestVersions lists every tested ctest release.
var CtestVersions = []string{"3.20", DebianCtest, "4"}

// DebianCtest is the release that Debian has. The others are conda-forge's.
const DebianCtest = "3.25"

// Ctest returns the path of a ctest release. Its cmake is in the same folder.
func Ctest(t testing.TB, version string) string {
	t.Helper()
	path := filepath.Join(ToolsDir(), "cmake-"+version, "bin", "ctest")
	if version == DebianCtest {
		path = "/usr/bin/ctest"
	}
	if _, err := os.Stat(path); err != nil {
		Missing(t, "ctest "+version)
	}
	return path
}
