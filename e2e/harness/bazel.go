package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// The Bazel releases that scripts/install-tools installs.
const (
	Bazel6 = "6.6.0"
	Bazel7 = "7.7.1"
	Bazel9 = "9.0.0"
)

// BazelVersions lists every tested Bazel release.
var BazelVersions = []string{Bazel6, Bazel7, Bazel9}

// Bazel returns the path of a launcher, named bazel, for a release that runs with no network.
func Bazel(t testing.TB, version string) string {
	t.Helper()
	path := filepath.Join(ToolsDir(), "bazel-"+version, "offline", "bazel")
	if _, err := os.Stat(path); err != nil {
		Missing(t, "Bazel "+version)
	}
	return path
}
