package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// CompileCache returns the path of "ccache-4.7", "ccache-4.14" or "sccache".
func CompileCache(t testing.TB, name string) string {
	t.Helper()
	path := map[string]string{
		"ccache-4.7":  "/usr/bin/ccache",
		"ccache-4.14": filepath.Join(ToolsDir(), "compile-caches", "bin", "ccache"),
		"sccache":     filepath.Join(ToolsDir(), "compile-caches", "bin", "sccache"),
	}[name]
	if _, err := os.Stat(path); err != nil {
		Missing(t, name)
	}
	return path
}
