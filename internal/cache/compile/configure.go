package compile

import (
	"fmt"
	"hash/fnv"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/format/ninja"
)

// configuration tells an edit to the project's flags from a job that passes other ones.
type configuration struct {
	// Scripts is a hash of the project's CMake files, and Options one of the choices that they were given.
	Scripts uint64 `json:"scripts"`
	Options uint64 `json:"options"`
}

func (c configuration) onlyEditedSince(old configuration) bool {
	return c.Scripts != old.Scripts && c.Options == old.Options
}

func (f *folder) configuration() configuration {
	scripts, options := fnv.New64a(), fnv.New64a()
	if manifest, err := os.Open(filepath.Join(f.dir, ninja.BuildFile)); err == nil {
		defer manifest.Close()
		var hashes []uint64
		for _, path := range ninja.ReadConfigureInputs(manifest) {
			path = f.absolute(path)
			isScript := filepath.Base(path) == "CMakeLists.txt" || filepath.Ext(path) == ".cmake"
			if isScript && strings.HasPrefix(f.mark(path), sourceMarker) && !strings.Contains(path, "/CMakeFiles/") {
				hashes = append(hashes, hashFile(path))
			}
		}
		slices.Sort(hashes) // CMake's order depends on where the folders are
		fmt.Fprint(scripts, hashes)
	}
	for _, name := range slices.Sorted(maps.Keys(f.cmake)) {
		isSwitch := strings.EqualFold(f.cmake[name], "ON") || strings.EqualFold(f.cmake[name], "OFF")
		if isSwitch || slices.ContainsFunc([]string{"_FLAGS", "BUILD_TYPE", "_STANDARD", "ARCHITECTURES", "TARGETS"},
			func(part string) bool { return strings.Contains(name, part) }) {
			fmt.Fprintln(options, name, f.mark(f.cmake[name]))
		}
	}
	return configuration{Scripts: scripts.Sum64(), Options: options.Sum64()}
}
