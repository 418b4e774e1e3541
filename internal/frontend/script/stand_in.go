package script

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/python"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/session"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/result"
)

// standInWord as the first argument makes the program a stand-in. The program that it stands for
// follows, by name or by path, and then that program's arguments.
const standInWord = "gpushard-stand-in"

// StandInIfAsked returns at once unless this process was started as a stand-in. Call it early in main.
func StandInIfAsked() {
	if len(os.Args) < 3 || os.Args[1] != standInWord {
		return
	}
	env := environ.Env(os.Environ())
	program, err := findReal(os.Args[2], env)
	if err == nil {
		command := append([]string{program}, os.Args[3:]...)
		if outer := session.FindOuter(env); outer != nil {
			command, env = redirect(command, env, outer.Invitation)
		}
		if err = syscall.Exec(command[0], command, env); errors.Is(err, syscall.ENOEXEC) {
			err = syscall.Exec("/bin/sh", append([]string{"/bin/sh"}, command...), env) // a script with no #!
		}
	}
	fmt.Fprintf(os.Stderr, "gpushard: cannot run %s: %v\n", os.Args[2], err)
	os.Exit(result.ExitNotFound)
}

// redirect returns what to run in place of a command, and its environment.
func redirect(command []string, env environ.Env, outer session.Invitation) ([]string, environ.Env) {
	private, program, args := env.Get(runner.ScriptVariable), command[0], command[1:]
	through := func(tool string) []string {
		return append([]string{private + "/gpushard", tool, "--" + tool, program, "--"}, args...)
	}
	switch name := filepath.Base(program); {
	case name == "ctest":
		return through("ctest"), env
	case isBazel(name) && bazelBuilds(args):
		return through("bazel"), env
	case isBazel(name):
		return append([]string{program}, WordsForBazel(args, outer)...), outer.Pristine(env)
	case name == "pytest":
		hook := python.Hook{Dir: private}
		return command, hook.In(hook.Without(env))
	case name == "sh" && len(args) == 2:
		return []string{program, args[0], withStandIns(args[1], private)}, env
	case name == "ninja":
		return redirectNinja(command, env, outer), env
	case name == "cmake" && len(args) > 1 && args[0] == "--build":
		return redirectCMakeBuild(command, env, outer), env
	case name == "cmake" && !slices.ContainsFunc(args, func(arg string) bool { return arg == "-E" || strings.HasPrefix(arg, "-P") || arg == "--workflow" }):
		// It configures, and must not find a stand-in and record it.
		return command, outer.Takeover.Undo(env)
	}
	return command, env
}

// WordsForBazel takes our folders out of words such as --action_env=PATH="$PATH", which enter Bazel's keys.
func WordsForBazel(words []string, outer session.Invitation) []string {
	words = slices.Clone(words)
	for i, word := range words {
		if !strings.HasPrefix(word, "/") { // a path to a stand-in still has to lead there
			words[i] = outer.All.UndoIn(word)
		}
	}
	return words
}

// bazelBuilds reports whether these are the arguments of a command that 'gpushard bazel' adds to.
func bazelBuilds(args []string) bool {
	return slices.Contains([]string{"build", "test", "coverage"}, bazelrc.Split(args).Command)
}

// isBazel knows the names of releases too, such as bazel-7.4.1-linux-x86_64.
func isBazel(name string) bool {
	return name == "bazel" || name == "bazel-real" || strings.HasPrefix(name, "bazelisk") ||
		strings.HasPrefix(name, "bazel-") && strings.Contains(name, "-linux-")
}

// throughStandIn reaches a program that the user has named by its path.
func throughStandIn(private string, command []string) []string {
	if name := filepath.Base(command[0]); strings.Contains(command[0], "/") && (slices.Contains(programs, name) || isBazel(name)) {
		return append([]string{private + "/gpushard", standInWord}, command...)
	}
	return command
}
