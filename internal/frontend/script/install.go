package script

import (
	_ "embed" // for the scripts
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/base/environ"
	"gpushard/internal/host/proc"
)

var (
	//go:embed stand_in.sh
	standInScript []byte
	//go:embed stand_in_pytest.py
	standInForPython []byte
	//go:embed recipe_shell.sh
	recipeShell []byte
	//go:embed hook.mk
	makeHook []byte
)

// standInFolder is in the path of every stand-in, by which each knows the others.
const standInFolder = "/gpushard-stand-ins/"

// programs have stand-ins. cmake and ninja have them because they start ctest by its absolute path,
// and pytest because scripts replace PYTHONPATH for it.
var programs = []string{"bazel", "bazelisk", "cmake", "ctest", "ninja", "pytest"}

// installStandIns fills the run's private folder, and returns env with the stand-ins first on PATH.
func installStandIns(private string, env environ.Env) (environ.Env, error) {
	self, err := os.Executable()
	if err = errors.Join(err, os.Symlink(self, private+"/gpushard"),
		os.WriteFile(private+"/recipe-shell", recipeShell, 0o700), os.WriteFile(private+"/hook.mk", makeHook, 0o600)); err != nil {
		return nil, err
	}
	if unix.Access(private+"/recipe-shell", unix.X_OK) == nil { // not on a noexec mount
		env = env.With("MAKEFILES", strings.TrimSpace(env.Get("MAKEFILES")+" "+private+"/hook.mk"))
	}
	// A program that is missing gets none, since scripts ask 'command -v' before they install one.
	present := slices.DeleteFunc(slices.Clone(programs), func(name string) bool {
		_, err := findReal(name, env)
		return err != nil
	})
	if len(present) == 0 || env.Get("PATH") == "" {
		return env, nil
	}
	// A build may record the path of a program that it has found, so the folder outlasts the run.
	cache, _ := env.CacheDir()
	for _, parent := range []string{cache, private} {
		dir := parent + standInFolder + strings.Join(present, "-")
		if filepath.IsAbs(parent) && !strings.Contains(dir, ":") && writeStandIns(dir, present) == nil {
			return env.With("PATH", dir+":"+env.Get("PATH")), nil
		}
	}
	return nil, errors.New("no folder allows programs to run")
}

func writeStandIns(dir string, names []string) error {
	err := os.MkdirAll(dir, 0o777)
	for _, name := range names {
		path, text := filepath.Join(dir, name), standInScript
		if name == "pytest" { // Python takes the shell's part for a string
			text = slices.Concat([]byte("#!/bin/sh\n''':'\n"), standInScript, []byte("'''\n"), standInForPython)
		}
		if old, _ := os.ReadFile(path); !slices.Equal(old, text) {
			err = errors.Join(err, atomicfile.WriteFile(path, text, 0o777))
		}
		err = errors.Join(err, unix.Access(path, unix.X_OK))
	}
	return err
}

// findReal looks a program up past the stand-ins.
func findReal(program string, env environ.Env) (string, error) {
	if strings.Contains(program, standInFolder) {
		program = filepath.Base(program)
	}
	path := slices.DeleteFunc(strings.Split(env.Get("PATH"), ":"), func(dir string) bool { return strings.Contains(dir, standInFolder) })
	found, err := proc.LookPath(program, env.With("PATH", strings.Join(path, ":")))
	if err != nil {
		return "", err
	}
	return filepath.Abs(found)
}
