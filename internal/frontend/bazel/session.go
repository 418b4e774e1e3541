// Package bazel runs Bazel with gpushard around each test, and turns its build events into records.
// It also holds the wrapper's side of that arrangement, Handoff.
package bazel

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/format/bep"
	"gpushard/internal/result"
)

// Session is one Bazel command that gpushard adds flags to and reads the events of.
type Session struct {
	Workspace string
	Version   bazelrc.Version
	// Line is the user's command line, and Options is what it and the rc files come to.
	Line    bazelrc.CommandLine
	Options bazelrc.Options
	// Flags are ours. They follow the user's, and so win. Append to them before Run.
	Flags []string

	program  Program
	console  *console.Console
	state    state
	fragment bool
	// handoff is what the wrapper was told, and capacity what Bazel was, once Wrap has run.
	handoff  Handoff
	capacity capacity
}

// RunsTests reports whether a Bazel command is one that Wrap applies to.
func RunsTests(command string) bool { return command == "test" || command == "coverage" }

// Open prepares a command, and keeps other sessions off its output base until Close.
func Open(program Program, line bazelrc.CommandLine, out *console.Console) (*Session, error) {
	return open(program, line, out, nil)
}

// OpenFragment prepares flags for an rc file. They outlive this process, so they get a folder of
// their own, which only a later call with the same identity rewrites.
func OpenFragment(program Program, line bazelrc.CommandLine, out *console.Console, identity []string) (*Session, error) {
	return open(program, line, out, append([]string{}, identity...))
}

func open(program Program, line bazelrc.CommandLine, out *console.Console, fragment []string) (*Session, error) {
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
	s := &Session{
		Workspace: workspace, Version: version, Line: line, Options: invocation.Options,
		program: program, console: out, fragment: fragment != nil,
	}
	// With the workspace, these decide the output base. Asking Bazel would cost a trip to its server.
	key := append(fragment, invocation.Startup.Value("output_base"), invocation.Startup.Value("output_user_root"))
	s.state, err = openState(program.Env, workspace, s.fragment, key, func() {
		out.Printf("waiting for another gpushard run on this output base; give Bazel another --output_base to run beside it")
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Close lets the next session have the output base.
func (s *Session) Close() error { return s.state.lock.Close() }

// PrivateDir is a folder that only the user can read, for Bazel's logs, which hold secrets.
func (s *Session) PrivateDir() string { return s.state.privateDir() }

// SettingsEnv returns the environment to read settings from: the caller's, and over it what
// --test_env says of GPUs, which is where users of other wrappers keep such settings.
func (s *Session) SettingsEnv() (environ.Env, error) {
	caller := s.program.Env
	// The caller's own needs, if it is a test, do not reach Bazel's.
	env := slices.DeleteFunc(slices.Clone(caller), func(entry string) bool { return strings.HasPrefix(entry, "GPUSHARD_TEST_") })
	for _, option := range s.Options.All("test_env") {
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

// LocalTestJobs returns the cap that the user set with --local_test_jobs, or 0.
func (s *Session) LocalTestJobs() int {
	jobs, _ := numberOption(s.Options, "local_test_jobs", 0)
	return jobs
}

// EventsPath returns the build event file: the user's, if they asked for one, or else ours.
func (s *Session) EventsPath() (path string, ours bool) {
	path = s.Options.Value("build_event_json_file")
	if path == "" || strings.HasPrefix(path, filepath.Dir(s.state.dir)+"/") {
		return filepath.Join(s.PrivateDir(), eventsFile), true
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.Workspace, path) // the server's working directory
	}
	return path, false
}

// AllFlags returns Flags and those that ask for build events.
func (s *Session) AllFlags() []string {
	path, ours := s.EventsPath()
	if !ours {
		return s.Flags
	}
	// With path conversion, Bazel uploads every file that the events name, and fails if the cache is down.
	return slices.Concat(s.Flags, []string{"--build_event_json_file=" + path, "--nobuild_event_json_file_path_conversion"})
}

// Outcome is how a command ended.
type Outcome struct {
	ExitCode    int
	Start, End  time.Time
	Interrupted bool
	// Build is nil when Bazel wrote no events, as when it refuses its command line.
	Build *bep.Build

	// running is what held a GPU when a signal came, by label.
	running map[string][]result.Attempt
}

// ExitInterrupted is Bazel's code for a command that a signal stopped.
const ExitInterrupted = 8

// Run runs the command to its end, or to the end that a signal brings. It fails only if Bazel cannot start.
func (s *Session) Run() (Outcome, error) {
	line := s.Line
	line.Flags = slices.Concat(line.Flags, s.AllFlags())
	path, _ := s.EventsPath()
	before, _ := os.Stat(path)
	outcome := Outcome{Start: time.Now()}
	program := s.program
	if local := s.handoff.Local; local != nil {
		program.stopping = func() { outcome.running = local.running() }
	}
	code, err := program.run(line.Args())
	if err != nil && !errors.Is(err, ErrInterrupted) {
		return outcome, err
	}
	outcome.ExitCode, outcome.End, outcome.Interrupted = code, time.Now(), err != nil || code == ExitInterrupted

	after, err := os.Stat(path)
	switch {
	case err == nil && !after.Mode().IsRegular():
		s.console.Warnf("--build_event_json_file=%s cannot be read back; name a plain file to get reports", path)
	case err != nil, after.Size() == 0, before != nil && after.ModTime().Equal(before.ModTime()):
		if code == 0 {
			s.console.Warnf("Bazel wrote no build events to %s, so its results cannot be reported", path)
		}
	default:
		if outcome.Build, err = bep.ReadFile(path); err != nil {
			s.console.Warnf("cannot read Bazel's results: %v", err)
		} else if label, tag, missed := missedTags(s.handoff.Keyed.Settings, outcome.Build); missed {
			s.console.Warnf("%s is tagged %s, but 'bazel query' did not find it, so it ran without the settings for that tag; select it with match", label, tag)
		}
	}
	return outcome, nil
}
