// Package e2e_test checks the shape of the source tree. The folders beside it test the built tools.
package e2e_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

// layers lists the packages from the top down. One may import from its own row and those below.
var layers = [][]string{
	{"tools"},
	{"bazel", "lit", "sweep", "bench", "cachediag", "wrapper", "doctor", "status"},
	{"runner"},
	{"report", "junit", "history"},
	{"lease", "proc", "health", "config", "workaround", "metric"},
	{"bazelrc", "bep", "execlog", "remotecache", "wire"},
	{"gpu", "result", "console", "environ", "atomicfile", "secret", "version"},
	{"third_party"},
}

func layerOf(path string) int {
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(path, "gpushard/"), "internal/"), "/")
	return slices.IndexFunc(layers, func(row []string) bool { return slices.Contains(row, name) })
}

func TestImportsNeverPointUp(t *testing.T) {
	listing := harness.Run(t, harness.Root(t), os.Environ(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`,
		"./tools/...", "./internal/...", "./third_party/...").Want(t, 0, "gpushard/internal/host/lease")
	for line := range strings.Lines(listing.Stdout) {
		paths := strings.Fields(line)
		if layerOf(paths[0]) < 0 {
			t.Errorf("%s is in no layer; add it here and to docs/development.md", paths[0])
		}
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, "gpushard/") && layerOf(imported) < layerOf(paths[0]) {
				t.Errorf("%s imports %s, which is above it", paths[0], imported)
			}
		}
	}
}
