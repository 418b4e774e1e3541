package lit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/environ"
)

// script is a file that may be lit, with the first bytes that say how to run it.
type script struct {
	path string
	head []byte
}

// findLit returns the real lit: the named one, else the llvm-lit of the build tree that holds the
// tests or dir, else the first on PATH.
func findLit(named string, args []string, dir string, env environ.Env) (script, error) {
	if named != "" {
		path := inDir(dir, named)
		if _, err := os.Stat(path); err != nil && !strings.Contains(named, "/") {
			path = cmp.Or(append(onPath(env, dir, named), path)...)
		}
		found, err := readLit(path, env)
		if err != nil {
			return script{}, fmt.Errorf("--gpu-lit: %w", err)
		}
		return found, nil
	}
	var folders []string
	for _, start := range append(slices.Clone(args), dir) {
		// A test in a build tree need not exist there: lit maps it to the source tree.
		if !strings.HasPrefix(start, "-") {
			folders = appendWithParents(folders, inDir(dir, start))
		}
	}
	for _, folder := range folders {
		for path := range litsOfBuildTree(folder) {
			if found, err := readLit(path, env); err == nil {
				return found, nil
			}
		}
	}
	for _, path := range onPath(env, dir, "lit", "llvm-lit", "lit.py") {
		if found, err := readLit(path, env); err == nil {
			return found, nil
		}
	}
	return script{}, errors.New("no lit found: the tests are in no build tree that has a bin/llvm-lit, and there is no lit on PATH; name one with --gpu-lit PATH")
}

func inDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func onPath(env environ.Env, dir string, names ...string) (paths []string) {
	for _, folder := range filepath.SplitList(env.Get("PATH")) {
		for _, name := range names {
			if path := filepath.Join(inDir(dir, folder), name); unix.Access(path, unix.X_OK) == nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// readLit refuses what cannot be lit, which includes litshim in each of its guises.
func readLit(path string, env environ.Env) (script, error) {
	if info, err := os.Stat(path); err != nil {
		return script{}, err
	} else if !info.Mode().IsRegular() {
		return script{}, fmt.Errorf("%s is not a file; name lit's script, such as BUILD/bin/llvm-lit", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return script{}, err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, 512))
	switch {
	case err != nil:
		return script{}, err
	case bytes.HasPrefix(head, []byte("\x7fELF")):
		return script{}, fmt.Errorf("%s is litshim itself or another native program; name lit's Python script", path)
	case bytes.Contains(head, []byte(stubMark)) || slices.Contains(strings.Split(env.Get(triedVariable), "\n"), path):
		return script{}, fmt.Errorf("%s starts litshim itself; name the real lit", path)
	}
	return script{path, head}, nil
}

// command returns how to run the script so that it loads the hook in env.
func (s script) command(args []string, env environ.Env) ([]string, environ.Env) {
	line, _, _ := strings.Cut(string(s.head), "\n")
	var interpreter []string
	if rest, ok := strings.CutPrefix(line, "#!"); ok {
		interpreter = slices.DeleteFunc(strings.Fields(rest), func(word string) bool { return word == "-S" && strings.Contains(rest, "env -S") })
	}
	pythonAt := slices.IndexFunc(interpreter, func(word string) bool { return strings.HasPrefix(filepath.Base(word), "python") })
	// CMake runs lit with the Python that it was configured with, whatever the #! line says.
	if chosen := env.Get(pythonVariable); len(interpreter) == 0 || chosen != "" && pythonAt > 0 {
		interpreter, pythonAt = []string{cmp.Or(chosen, "python3")}, 0
	}
	if pythonAt >= 0 && slices.ContainsFunc(interpreter[pythonAt+1:], ignoresPythonPath) {
		interpreter = append(interpreter, filepath.Join(env.Get(hookVariable), "launch.py"))
	}
	return slices.Concat(interpreter, []string{s.path}, args), env.With(triedVariable, env.Get(triedVariable)+"\n"+s.path)
}

func ignoresPythonPath(flag string) bool {
	return strings.HasPrefix(flag, "-") && !strings.HasPrefix(flag, "-W") && strings.ContainsAny(flag, "EIS")
}
