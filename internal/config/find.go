package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"gpushard/internal/base/environ"
)

// FileName is the settings file's name.
const FileName = "gpushard.toml"

// findFile returns the nearest settings file from dir up to the workspace root, or "".
func findFile(dir string, env environ.Env) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	// Above a Bazel test's runfiles lie files that are not in its cache key.
	inBazelTest := env.Get("TEST_SRCDIR") != ""
	for ; ; dir = filepath.Dir(dir) {
		path := filepath.Join(dir, FileName)
		if info, err := os.Lstat(path); err == nil {
			return path, refusePlanted(path, info)
		}
		if inBazelTest || dir == filepath.Dir(dir) || isWorkspaceRoot(dir) {
			return "", nil
		}
	}
}

// sourceTree returns the source folder of the CMake build folder that holds dir, or else that one
// of the first words of a command names, as in "ninja -C build". It returns "" if there is none.
func sourceTree(dir string, command []string) string {
	const wordsTried = 32
	paths := []string{dir}
	for _, word := range command[min(1, len(command)):min(wordsTried, len(command))] {
		if _, value, isFlag := strings.Cut(word, "="); isFlag {
			word = value
		}
		if word = strings.TrimPrefix(word, "-C"); !filepath.IsAbs(word) {
			word = filepath.Join(dir, word)
		}
		paths = append(paths, word)
	}
	for i, path := range paths {
		path, _ = filepath.Abs(path)
		for ; path != filepath.Dir(path) && (i == 0 || path != dir); path = filepath.Dir(path) {
			cache, _ := os.ReadFile(filepath.Join(path, "CMakeCache.txt"))
			if _, rest, found := strings.Cut(string(cache), "\nCMAKE_HOME_DIRECTORY:INTERNAL="); found {
				source, _, _ := strings.Cut(rest, "\n")
				return source
			}
		}
	}
	return ""
}

func isWorkspaceRoot(dir string) bool {
	for _, marker := range []string{".git", "MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel"} {
		if _, err := os.Lstat(filepath.Join(dir, marker)); err == nil {
			return true
		}
	}
	return false
}

// refusePlanted keeps a stranger's file in a place like /tmp from choosing the commands we run.
func refusePlanted(path string, file os.FileInfo) error {
	owner := int(file.Sys().(*syscall.Stat_t).Uid)
	if owner == 0 || owner == os.Geteuid() {
		return nil
	}
	if dir, err := os.Stat(filepath.Dir(path)); err == nil && dir.Mode()&os.ModeSticky != 0 && dir.Mode()&0o002 != 0 {
		return fmt.Errorf("%s belongs to user %d and lies in a public directory; name a settings file with --settings", path, owner)
	}
	return nil
}
