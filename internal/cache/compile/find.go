package compile

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpushard/internal/format/ninja"
)

const (
	// The search for build folders goes breadth first, and stops at either limit.
	maxSearchDepth   = 3
	maxSearchFolders = 2000
	watchInterval    = time.Second
)

// checkoutOf returns the top of the git checkout around a folder, or else the folder.
func checkoutOf(dir string) string {
	for up := dir; up != filepath.Dir(up); up = filepath.Dir(up) {
		if exists(up, ".git") {
			return up
		}
	}
	return dir
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

func changedSince(dir, name string, since time.Time) bool {
	info, err := os.Stat(filepath.Join(dir, name))
	return err == nil && !info.ModTime().Before(since)
}

func isBuildFolder(dir string) bool {
	return exists(dir, ninja.CMakeCacheFile) || exists(dir, ninja.BuildFile)
}

// buildFoldersIn returns the build folders at or below the given ones. A superbuild has some inside another.
func buildFoldersIn(tops ...string) (found []string) {
	level, searched := tops, 0
	for range maxSearchDepth + 1 {
		var next []string
		for _, dir := range level {
			if searched++; searched > maxSearchFolders {
				return found
			}
			entries, _ := os.ReadDir(dir)
			for _, entry := range entries {
				switch name := entry.Name(); {
				case name == ninja.CMakeCacheFile || name == ninja.BuildFile:
					found = appendFolder(found, dir)
				case entry.IsDir() && name[0] != '.' && name != "CMakeFiles" && name != "node_modules":
					next = append(next, filepath.Join(dir, name))
				}
			}
		}
		level = next
	}
	return found
}

func appendFolder(dirs []string, dir string) []string {
	if slices.ContainsFunc(dirs, func(known string) bool { return sameFile(known, dir) }) {
		return dirs
	}
	return append(dirs, dir)
}

// namedFolders returns the build folders that a command line names, inside a shell's -c too.
func namedFolders(dir string, command []string) (found []string) {
	for _, word := range slices.Concat(command, strings.Fields(strings.Join(command, " "))) {
		word = strings.Trim(strings.TrimPrefix(strings.TrimPrefix(word, "-C"), "-B"), `"';`)
		if word == "ninja" {
			word = "."
		}
		if !filepath.IsAbs(word) {
			word = filepath.Join(dir, word)
		}
		if isBuildFolder(word) {
			found = appendFolder(found, filepath.Clean(word))
		}
	}
	return found
}

// watchForNinja notes where each ninja with a given variable runs, until ctx is done. That finds a
// build folder which a script keeps far from its checkout.
func watchForNinja(ctx context.Context, variable string) <-chan []string {
	found := make(chan []string, 1)
	go func() {
		var dirs []string
		for {
			select {
			case <-ctx.Done():
				found <- dirs
				return
			case <-time.After(watchInterval):
			}
			processes, _ := filepath.Glob("/proc/[0-9]*")
			for _, process := range processes {
				if name, _ := os.ReadFile(process + "/comm"); !bytes.HasPrefix(name, []byte("ninja")) {
					continue
				}
				env, _ := os.ReadFile(process + "/environ")
				// CMake's trial builds have folders of their own inside CMakeFiles.
				if dir, err := os.Readlink(process + "/cwd"); err == nil && bytes.Contains(env, []byte(variable+"\x00")) && !strings.Contains(dir, "/CMakeFiles/") {
					dirs = appendFolder(dirs, dir)
				}
			}
		}
	}()
	return found
}
