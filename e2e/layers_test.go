// Package e2e_test checks the shape of the source tree. The folders beside it test the built tools.
package e2e_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
)

// layers lists the folders from the top down. One may import from its own row and those below.
var layers = [][]string{
	{"tools"},
	{"frontend"},
	{"engine"},
	{"cache"},
	{"report"},
	{"host"},
	{"format"},
	{"config", "result"},
	{"base"},
	{"third_party"},
}

// folders returns the path's layer folder and the folder within it.
func folders(path string) (layer, part string) {
	layer, rest, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(path, "gpushard/"), "internal/"), "/")
	part, _, _ = strings.Cut(rest, "/")
	return layer, part
}

func layerOf(path string) int {
	layer, _ := folders(path)
	return slices.IndexFunc(layers, func(row []string) bool { return slices.Contains(row, layer) })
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
			layer, part := folders(paths[0])
			if otherLayer, other := folders(imported); layer == "frontend" && otherLayer == layer && other != part {
				t.Errorf("%s imports %s, another front end; move what they share into the engine", paths[0], imported)
			}
		}
	}
}
