package lit

import (
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxSearchedFolders bounds the search of a build tree.
const maxSearchedFolders = 50_000

// appendWithParents adds dir and the folders above it, any of which may be the top of a build tree.
// A link leads on to the folders above its target, after those above itself.
func appendWithParents(folders []string, dir string) []string {
	var targets []string
	for ; dir != "/" && !slices.Contains(folders, dir); dir = filepath.Dir(dir) {
		if target, err := filepath.EvalSymlinks(dir); err == nil && target != dir {
			targets = append(targets, target)
		}
		// Anyone can put a bin folder in a place like /tmp.
		if info, err := os.Stat(dir); err == nil && info.IsDir() && info.Mode()&os.ModeSticky == 0 {
			folders = append(folders, dir)
		}
	}
	for _, target := range targets {
		folders = appendWithParents(folders, target)
	}
	return folders
}

// litsOfBuildTree lists where lit may be if top is a build tree: where CMake was told that it is,
// then in each bin folder, the shallowest first. A project that builds LLVM as a part of itself has it deep down.
func litsOfBuildTree(top string) iter.Seq[string] {
	return func(yield func(string) bool) {
		cache, err := os.ReadFile(filepath.Join(top, "CMakeCache.txt"))
		for line := range strings.Lines(string(cache)) {
			if entry, ok := strings.CutPrefix(line, "LLVM_EXTERNAL_LIT:"); ok {
				if _, path, _ := strings.Cut(strings.TrimSpace(entry), "="); filepath.IsAbs(path) && !yield(path) {
					return
				}
			}
		}
		folders := []string{top}
		if err != nil { // it may be any folder, such as a home with other projects' trees
			folders = append(folders, filepath.Join(top, "external", "llvm-project", "llvm"))
		}
		for i := 0; i < min(len(folders), maxSearchedFolders); i++ {
			if !yield(filepath.Join(folders[i], "bin", "llvm-lit")) {
				return
			}
			if err == nil {
				folders = append(folders, subfolders(folders[i])...)
			}
		}
	}
}

func subfolders(dir string) (folders []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); entry.IsDir() && name != "CMakeFiles" && name != "Output" && name[0] != '.' {
			folders = append(folders, filepath.Join(dir, name))
		}
	}
	return folders
}
