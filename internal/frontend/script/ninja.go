package script

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/session"
	"gpushard/internal/format/ninja"
)

// maxIncludeDepth is past what CMake generates, and ends a loop of includes.
const maxIncludeDepth = 8

// redirectNinja has ninja read a private copy of a CMake build's manifest, in which targets such as
// test and check start ctest through its stand-in. The build tree is not changed.
func redirectNinja(command []string, env environ.Env, outer session.Invitation) []string {
	flags := pflag.NewFlagSet("ninja", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	dir, file := flags.StringP("C", "C", ".", ""), flags.StringP("f", "f", ninja.BuildFile, "")
	for _, name := range []string{"j", "k", "l", "d", "w"} {
		flags.StringP(name, name, "", "")
	}
	flags.BoolP("verbose", "v", false, "")
	flags.Bool("quiet", false, "")
	// With any other flag, such as -t or -n, it builds nothing.
	if flags.Parse(command[1:]) != nil {
		return command
	}
	b := ninjaBuild{ninja: command[0], dir: *dir, env: env, outer: outer}
	if copied := b.privateManifest(*file); copied != "" {
		return insertBeforeDashes(command, "-f", copied) // the last -f counts
	}
	return command
}

// redirectCMakeBuild does the same for 'cmake --build DIR', which starts ninja by its absolute path.
func redirectCMakeBuild(command []string, env environ.Env, outer session.Invitation) []string {
	b := ninjaBuild{dir: command[2], env: env, outer: outer}
	file := ninja.BuildFile
	for i, word := range command[3:] {
		config, joined := strings.CutPrefix(word, "--config=")
		if command[i+2] == "--config" || joined {
			if own := "build-" + config + ".ninja"; b.has(own) {
				file = own
			}
		}
	}
	cache, _ := os.ReadFile(b.path(ninja.CMakeCacheFile))
	var err error
	if b.ninja, err = findReal(ninja.ReadCMakeCache(string(cache))["CMAKE_MAKE_PROGRAM"], env); err != nil {
		return command
	}
	copied := b.privateManifest(file)
	if copied == "" {
		return command
	}
	if !slices.Contains(command, "--") {
		command = append(command, "--")
	}
	return append(command, "-f", copied)
}

func insertBeforeDashes(command []string, words ...string) []string {
	if at := slices.Index(command, "--"); at >= 0 {
		return slices.Insert(command, at, words...)
	}
	return append(command, words...)
}

// ninjaBuild is a build folder whose manifests are to be copied into the invitation's folder.
type ninjaBuild struct {
	ninja, dir string
	outer      session.Invitation
	env        environ.Env
}

// privateManifest returns the path of the copy, or "" if ninja is to read its own.
func (b ninjaBuild) privateManifest(file string) string {
	// ninja would not regenerate a copy. If that fails here, it fails again with the user's command.
	if !b.has(ninja.CMakeCacheFile) || !b.has(file) || !b.regenerate(file) {
		return ""
	}
	copied, err := b.copyManifest(file, maxIncludeDepth)
	if err != nil {
		fmt.Fprintf(os.Stderr, "gpushard: warning: a ctest that this build starts will have no GPU leases: %v\n", err)
	}
	return copied
}

func (b ninjaBuild) path(file string) string {
	if filepath.IsAbs(file) {
		return file
	}
	return filepath.Join(b.dir, file)
}

func (b ninjaBuild) has(file string) bool {
	_, err := os.Stat(b.path(file))
	return err == nil
}

func (b ninjaBuild) regenerate(file string) bool {
	command := exec.Command(b.ninja, "-f", file, file)
	command.Dir, command.Env = b.dir, b.outer.Takeover.Undo(b.env) // CMake must not find a stand-in and record it
	output, err := command.CombinedOutput()
	if err == nil {
		_, _ = os.Stdout.Write(bytes.TrimSuffix(output, []byte("ninja: no work to do.\n")))
	}
	return err == nil
}

// copyManifest returns "" if neither the file nor those that it includes start a runner. Only targets
// that always run are changed: ninja would rebuild any other whose command changed.
func (b ninjaBuild) copyManifest(file string, depth int) (string, error) {
	original, err := os.ReadFile(b.path(file))
	if err != nil || depth == 0 {
		return "", err
	}
	var text bytes.Buffer
	alwaysRuns, changed := false, false
	for line := range bytes.Lines(original) {
		var replacement string
		if output, ok := bytes.CutPrefix(line, []byte("build ")); ok {
			output, _, _ = bytes.Cut(output, []byte(": "))
			output, _, _ = bytes.Cut(output, []byte(" "))
			alwaysRuns = bytes.HasSuffix(output, []byte(".util")) || bytes.Contains(line, []byte(": CUSTOM_COMMAND")) && bytes.Contains(output, []byte("CMakeFiles/"))
		} else if recipe, ok := bytes.CutPrefix(line, []byte("  COMMAND = ")); ok && alwaysRuns {
			replacement = "  COMMAND = " + withStandIns(string(recipe), b.env.Get(runner.ScriptVariable))
		} else if included, ok := bytes.CutPrefix(line, []byte("include ")); ok {
			if replacement, err = b.copyManifest(string(bytes.TrimSpace(included)), depth-1); err != nil {
				return "", err
			} else if replacement != "" {
				replacement = "include " + replacement + "\n"
			}
		}
		if replacement != "" && replacement != string(line) {
			line, changed = []byte(replacement), true
		}
		text.Write(line)
	}
	if !changed {
		return "", nil
	}
	copied := filepath.Join(b.outer.Folder, filepath.Base(file))
	if err := errors.Join(os.MkdirAll(b.outer.Folder, 0o700), os.WriteFile(copied, text.Bytes(), 0o600)); err != nil {
		return "", err
	}
	return copied, nil
}
