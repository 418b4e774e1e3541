// Package bazel runs Bazel with gpushard around each test, and turns its build events into records.
// It also holds the wrapper's side of that arrangement, Handoff.
package bazel

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/engine/session"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/format/bep"
	"gpushard/internal/result"
)

// Command is one Bazel command that gpushard adds flags to and reads the events of.
type Command struct {
	Workspace string
	Version   bazelrc.Version
	// Line is the user's command line, and Options is what it and the rc files come to.
	Line    bazelrc.CommandLine
	Options bazelrc.Options
	// Flags are ours. They follow the user's, and so win.
	Flags []string

	invocation bazelrc.Invocation
	program    Program
	console    *console.Console
	state      state
	fragment   bool
	// rechecking marks the second command of a run.
	rechecking bool
	// queryFailure says why the tests' tags are not known.
	queryFailure error
	// handoff is what the wrapper was told, once wrap has run.
	handoff Handoff
	// copyProgram copies once, and makes later callers wait for that copy.
	copyProgram func() error
}

// RunsTests reports whether a Bazel command is one that gets the wrapper.
func RunsTests(command string) bool { return command == "test" || command == "coverage" }

// open prepares a command, and keeps other runs off its output base until its state is unlocked.
// fragment is the identity of an rc fragment, or nil.
func open(program Program, line bazelrc.CommandLine, out *console.Console, fragment []string) (*Command, error) {
	workspace, ok := bazelrc.FindWorkspace(program.Dir)
	if !ok {
		return nil, fmt.Errorf("%s is not in a Bazel workspace; run this below a MODULE.bazel or WORKSPACE file", program.Dir)
	}
	version, err := program.version(line.Startup)
	if err != nil {
		return nil, err
	}
	reader := bazelrc.Reader{
		Dir: program.Dir, Env: program.Env, Workspace: workspace, Version: version,
		MissingImport: func(error) {}, // Bazel will say so
	}
	invocation, err := reader.Load(line)
	if err != nil {
		return nil, err
	}
	// The digest function is a startup option, but the cache client needs it beside the others.
	options := slices.Concat(invocation.Startup.All("digest_function"), invocation.Options)
	c := &Command{
		Workspace: workspace, Version: version, Line: line, Options: options,
		invocation: invocation, program: program, console: out, fragment: fragment != nil,
	}
	c.copyProgram = sync.OnceValue(func() error { return c.state.repository().copyProgram(c.testsSeeThisHost()) })
	// With the workspace, these decide the output base. Asking Bazel would cost a trip to its server.
	key := append(fragment, invocation.Startup.Value("output_base"), invocation.Startup.Value("output_user_root"))
	c.state, err = openState(program.Env, workspace, c.fragment, key, func() {
		out.Printf("waiting for another gpushard run on this output base; give Bazel another --output_base to run beside it")
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// settingsEnv returns the environment to read settings from: the caller's, and over it what
// --test_env says of GPUs, which is where users of other wrappers keep such settings.
func (c *Command) settingsEnv(caller environ.Env) (environ.Env, error) {
	// The caller's own needs, if it is a test, do not reach Bazel's.
	env := slices.DeleteFunc(slices.Clone(caller), func(entry string) bool { return strings.HasPrefix(entry, needsPrefix) })
	for _, option := range c.Options.All("test_env") {
		name, value, hasValue := strings.Cut(option.Value, "=")
		isMask := strings.HasSuffix(name, "_VISIBLE_DEVICES")
		isSetting := slices.ContainsFunc([]string{"GPUSHARD_", "TF_", "JAX_", "HSA_OVERRIDE_GFX_VERSION"},
			func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		own, inherited := caller.Lookup(name)
		switch {
		case !isMask && !isSetting:
		case !hasValue && inherited:
			env = env.With(name, own)
		case !hasValue:
			env = env.Without(name)
		case isMask && inherited && own != value:
			return nil, fmt.Errorf("--test_env=%s, from %s, differs from the mask that this command was started with; drop it, and choose the pool with --gpus",
				console.Printable(option.Value), option.Where())
		default:
			env = env.With(name, value)
		}
	}
	return env, nil
}

// refuseLateFlags catches a flag of ours among Bazel's, before its absence causes a stranger error.
func (c *Command) refuseLateFlags(ours *session.Flags) error {
	if c.Options.Has("flag_alias") {
		return nil // any name might be the workspace's own
	}
	for _, option := range bazelrc.ParseFlags(c.Line.Flags) {
		if option.Name != "help" && ours.Has(option.Name) {
			return fmt.Errorf("--%s is gpushard's flag; put it before %q", option.Name, c.Line.Command)
		}
	}
	return nil
}

// eventsPath returns the build event file: the user's, if they asked for one, or else ours.
func (c *Command) eventsPath() (path string, ours bool) {
	switch path = c.Options.Value("build_event_json_file"); {
	case path == "" && !c.fragment && !c.Options.Has("build_event_binary_file"):
		path, ours = filepath.Join(c.state.privateDir(), binaryEventsFile), true
	case path == "" || strings.HasPrefix(path, filepath.Dir(c.state.dir)+"/"):
		path, ours = filepath.Join(c.state.privateDir(), eventsFile), true
	case !filepath.IsAbs(path):
		path = filepath.Join(c.Workspace, path) // the server's working directory
	}
	if c.rechecking {
		path = recheckPath(path)
	}
	return path, ours
}

// allFlags returns Flags and those that ask for build events.
func (c *Command) allFlags() []string {
	path, ours := c.eventsPath()
	if !ours {
		return c.Flags
	}
	// With path conversion, Bazel uploads every file that the events name, and fails if the cache is down.
	option := "build_event_json_file"
	if strings.HasSuffix(path, binaryEventsFile) {
		option = "build_event_binary_file"
	}
	return slices.Concat(c.Flags, []string{"--" + option + "=" + path, "--no" + option + "_path_conversion"})
}

// Outcome is how a command ended.
type Outcome struct {
	ExitCode    int
	Interrupted bool
	// Build is nil when Bazel wrote no events, as when it refuses its command line.
	Build *bep.Build
	Tests []result.Test
}

// ExitInterrupted is Bazel's code for a command that a signal stopped.
const ExitInterrupted = 8

// run runs the command to its end, or to the end that a signal brings. It fails only if Bazel cannot start.
func (c *Command) run(line bazelrc.CommandLine) (Outcome, error) {
	line.Flags = slices.Concat(line.Flags, c.allFlags())
	path, _ := c.eventsPath()
	before, _ := os.Stat(path)
	var outcome Outcome
	var running map[string][]result.Attempt
	program := c.program
	if local := c.handoff.Local; local != nil {
		program.stopping = func() time.Duration {
			running = local.running()
			return local.patience()
		}
		watching, stop := context.WithCancel(context.Background())
		defer stop()
		go local.stopWhenStuck(watching, c.console)
		defer func() {
			if outcome.Interrupted {
				local.endTests(c.console)
			}
		}()
	}
	code, err := program.run(line.Args())
	if err != nil && !errors.Is(err, ErrInterrupted) {
		return outcome, err
	}
	outcome.ExitCode, outcome.Interrupted = code, err != nil || code == ExitInterrupted

	after, err := os.Stat(path)
	switch {
	case err == nil && !after.Mode().IsRegular():
		c.console.Warnf("--build_event_json_file=%s cannot be read back; name a plain file to get reports", path)
	case err != nil, after.Size() == 0, before != nil && after.ModTime().Equal(before.ModTime()):
		if code == 0 {
			c.console.Warnf("Bazel wrote no build events to %s, so its results cannot be reported", path)
		}
	default:
		if outcome.Build, err = bep.ReadFile(path); err != nil {
			c.console.Warnf("cannot read Bazel's results: %v", err)
		}
	}
	outcome.Tests = recordsOf(outcome.Build, running)
	return outcome, nil
}
