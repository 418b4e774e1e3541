package ctest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/base/environ"
)

const testfileName = "CTestTestfile.cmake"

// standIn is a private folder that ctest takes for the build folder. It links to all that the real
// one holds, apart from the list of tests, so nothing of ours is ever written there.
type standIn struct {
	root, real string
}

func newStandIn(env environ.Env, t tree) (s standIn, err error) {
	const maxParent = 64 // a socket's address has 108 bytes
	parent := env.Get("TMPDIR")
	if !filepath.IsAbs(parent) || len(parent) > maxParent || !isFolder(parent) {
		parent = "/tmp"
	}
	// ctest prints its folder with links resolved, and that text is to be replaced.
	if parent, err = filepath.EvalSymlinks(parent); err == nil {
		s.root, err = os.MkdirTemp(parent, "gpushard-")
	}
	if err != nil {
		return s, fmt.Errorf("cannot make a temporary folder; set TMPDIR to a writable one: %w", err)
	}
	s.real = t.dir
	if err := s.link(t); err != nil {
		return s, errors.Join(err, os.RemoveAll(s.root))
	}
	return s, nil
}

func (s standIn) dir() string      { return filepath.Join(s.root, "build") }
func (s standIn) socket() string   { return filepath.Join(s.root, "socket") }
func (s standIn) costFile() string { return filepath.Join(s.root, "costs") }

func isOurs(name string) bool {
	return name == testfileName || slices.Contains(configurationFiles, name)
}

func (s standIn) link(t tree) error {
	// If an installed tree is read-only, ctest's logs stay here.
	_ = os.MkdirAll(filepath.Join(s.real, "Testing", "Temporary"), 0o777)
	entries, err := os.ReadDir(s.real)
	if err = errors.Join(err, os.Mkdir(s.dir(), 0o700)); err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); !isOurs(name) {
			if err := os.Symlink(filepath.Join(s.real, name), filepath.Join(s.dir(), name)); err != nil {
				return err
			}
		}
	}
	if t.configuration == "" {
		return nil
	}
	// The last value counts, and ctest goes to that folder for its tests.
	text := fmt.Sprintf("%s\nBuildDirectory: %s\n", t.configuration, s.dir())
	return os.WriteFile(filepath.Join(s.dir(), configurationFiles[1]), []byte(text), 0o600)
}

// args returns ctest's arguments for running here, with this many tests at once.
func (s standIn) args(line commandLine, width int) []string {
	line = line.without("--test-dir", "--parallel")
	for i, o := range line.options {
		inBuildFolder := slices.Contains([]string{
			"--output-junit", "--resource-spec-file", "--tests-from-file", "--exclude-from-file", "--tests-information", "--add-notes",
		}, o.name)
		if inBuildFolder && strings.Contains(o.value, "..") {
			line.options[i].words = []string{o.name, absolute(s.real, o.value)}
		}
	}
	return line.with("--test-dir", s.dir(), "-j", fmt.Sprint(width), "--overwrite", "CostDataFile="+s.costFile())
}

// remove first copies to the build folder what ctest has written beside the links, such as its JUnit file.
func (s standIn) remove() error {
	entries, err := os.ReadDir(s.dir())
	for _, entry := range entries {
		from, to := filepath.Join(s.dir(), entry.Name()), filepath.Join(s.real, entry.Name())
		switch {
		case isOurs(entry.Name()) || entry.Name() == "Testing":
		case entry.IsDir():
			err = errors.Join(err, os.CopyFS(to, os.DirFS(from)))
		case entry.Type().IsRegular():
			data, readErr := os.ReadFile(from)
			if readErr == nil {
				readErr = atomicfile.WriteFile(to, data, 0o666)
			}
			err = errors.Join(err, readErr)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot move ctest's files to the build folder, so they stay in %s: %w", s.dir(), err)
	}
	return os.RemoveAll(s.root)
}
