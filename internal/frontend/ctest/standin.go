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

const testfileName, customName = "CTestTestfile.cmake", "CTestCustom.cmake"

// standIn is a private folder that ctest takes for the build folder. It links to all that the real
// one holds, apart from the list of tests, so nothing of ours is ever written there.
type standIn struct {
	root, buildDir string
}

func newStandIn(env environ.Env, buildDir string) (s standIn, err error) {
	const maxParent = 70 // a socket's address has 108 bytes
	parent := env.Get("TMPDIR")
	if !filepath.IsAbs(parent) || len(parent) > maxParent || !isFolder(parent) {
		parent = "/tmp"
	}
	// ctest prints its folder with links resolved, and that text is to be replaced.
	if parent, err = filepath.EvalSymlinks(parent); err == nil {
		s.root, err = os.MkdirTemp(parent, "gpushard-ctest-")
	}
	if err != nil {
		return s, fmt.Errorf("cannot make a temporary folder; set TMPDIR to a writable one: %w", err)
	}
	s.buildDir = buildDir
	if err := s.link(); err != nil {
		return s, errors.Join(err, os.RemoveAll(s.root))
	}
	return s, nil
}

func (s standIn) dir() string      { return filepath.Join(s.root, "build") }
func (s standIn) socket() string   { return filepath.Join(s.root, "socket") }
func (s standIn) costFile() string { return filepath.Join(s.root, "costs") }

func isOurs(name string) bool {
	return name == testfileName || name == customName
}

func (s standIn) link() error {
	// If an installed tree is read-only, ctest's logs stay here.
	_ = os.MkdirAll(filepath.Join(s.buildDir, "Testing", "Temporary"), 0o777)
	entries, err := os.ReadDir(s.buildDir)
	if err = errors.Join(err, os.Mkdir(s.dir(), 0o700)); err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); !isOurs(name) {
			if err := os.Symlink(filepath.Join(s.buildDir, name), filepath.Join(s.dir(), name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare writes the list of tests that the next ctest reads, and code that follows the project's CTestCustom.cmake.
func (s standIn) prepare(testfile, afterCustom string) error {
	err := os.WriteFile(filepath.Join(s.dir(), testfileName), []byte(testfile), 0o600)
	if custom := filepath.Join(s.buildDir, customName); err == nil && isFile(custom) {
		err = os.WriteFile(filepath.Join(s.dir(), customName), fmt.Appendf(nil, "include(%s)\n%s", quote(custom), afterCustom), 0o600)
	}
	return err
}

// args returns ctest's arguments for running here.
func (s standIn) args(line commandLine, more ...string) []string {
	line = line.without("--test-dir", "--parallel")
	for i, o := range line.options {
		inBuildFolder := slices.Contains([]string{
			"--output-junit", "--resource-spec-file", "--tests-from-file", "--exclude-from-file", "--tests-information", "--add-notes",
		}, o.name)
		if inBuildFolder && strings.Contains(o.value, "..") {
			line.options[i].words = []string{o.name, absolute(s.buildDir, o.value)}
		}
	}
	// ctest leaves its folder for the BuildDirectory of its settings or of a preset.
	return line.with(append(more, "--test-dir", s.dir(), "--overwrite", "BuildDirectory="+s.dir(), "--overwrite", "CostDataFile="+s.costFile())...)
}

// remove first copies to the build folder what ctest has written beside the links, such as its JUnit file.
func (s standIn) remove() error {
	entries, err := os.ReadDir(s.dir())
	for _, entry := range entries {
		from, to := filepath.Join(s.dir(), entry.Name()), filepath.Join(s.buildDir, entry.Name())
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
