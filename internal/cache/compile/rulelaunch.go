package compile

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpushard/internal/format/ninja"
)

// A project may put sccache before its compiles with CMake's RULE_LAUNCH_COMPILE. CMake then puts our
// launcher after it, where sccache takes it for a compiler that it does not support, and fails the build.

// maxProjectFolders ends the search of a working folder that is no project, such as /.
const maxProjectFolders = 50_000

// fileThatStartsSccache returns the first CMake file under root that may do so, or "".
func fileThatStartsSccache(root string) string {
	queue := []string{"."}
	for next := 0; next < min(len(queue), maxProjectFolders); next++ {
		entries, _ := os.ReadDir(filepath.Join(root, queue[next]))
		for _, entry := range entries {
			switch name := entry.Name(); {
			case entry.IsDir():
				if !slices.Contains([]string{".git", "CMakeFiles", "node_modules"}, name) {
					queue = append(queue, filepath.Join(queue[next], name))
				}
			case name == "CMakeLists.txt" || strings.HasSuffix(name, ".cmake"):
				if path := filepath.Join(queue[next], name); mayStartSccache(filepath.Join(root, path)) {
					return path
				}
			}
		}
	}
	return ""
}

func mayStartSccache(path string) bool {
	text, _ := os.ReadFile(path)
	var launches, namesSccache bool
	for line := range strings.Lines(string(text)) {
		code, _, _ := strings.Cut(line, "#")
		launches = launches || strings.Contains(code, "RULE_LAUNCH_COMPILE")
		namesSccache = namesSccache || strings.Contains(strings.ToLower(code), sccacheName)
	}
	return launches && namesSccache
}

// startsSccacheBefore reports whether a build folder's compiles run sccache before the given launcher.
// It finds the projects that the search cannot, such as one that the configure downloads.
func startsSccacheBefore(dir, launcher string) bool {
	rules, _ := os.ReadFile(filepath.Join(dir, "CMakeFiles", "rules.ninja"))
	if !regexp.MustCompile(`sccache"? +(\$\{LAUNCHER\}|` + regexp.QuoteMeta(launcher) + `)`).Match(rules) {
		return false
	}
	text, _ := os.ReadFile(filepath.Join(dir, ninja.CMakeCacheFile))
	settings := ninja.ReadCMakeCache(string(text))
	return slices.ContainsFunc(launcherVariables, func(name string) bool { return settings[name] == launcher })
}
