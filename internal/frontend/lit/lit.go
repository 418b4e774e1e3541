// Package lit runs the user's own lit with a GPU lease for each test.
//
// A hook on PYTHONPATH connects each lit to this process. lit still finds, runs and displays its
// tests; this side hands them to a suite, which decides when each starts. docs/design.md has the reasons.
package lit

import (
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/python"
	"gpushard/internal/engine/session"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// summaryPatience is how long an interrupted lit has for its summary and its own reports. It
// outlasts the wait for a test that SIGKILL does not end.
const summaryPatience = 13 * time.Second

// listingFlags make lit exit without running a test.
var listingFlags = []string{"-h", "--help", "--version", "--show-suites", "--show-tests", "--show-used-features"}

// Options describe one run of litshim.
type Options struct {
	// Args are lit's arguments, or with Exec a command that starts any number of lits.
	Args []string
	Exec bool
	// Lit is the path of lit's script, or empty.
	Lit                   string
	Stdin, Stdout, Stderr *os.File
}

func onlyLists(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(listingFlags, arg) })
}

// Run runs lit or the command in a session, and returns as session.Run does.
func Run(run session.Options, o Options) (int, error) {
	nested := python.TakesOver(run.Env, "lit")
	run.NoReport = nested || !o.Exec && onlyLists(o.Args)
	run.Quiet, run.Script, run.OneSuite = run.NoReport, o.Exec, o.Exec
	return session.Run(run, func(s *session.Session) (code int, err error) {
		var lit script
		if !o.Exec {
			if lit, err = findLit(o.Lit, o.Args, s.Dir, s.Env); err != nil {
				return result.ExitBadInput, err
			}
		}
		if nested {
			s.Console.Printf("another litshim started this one, and its flags are the ones that apply")
			outcome := s.RunCommand(o.command(lit, s.Env), func() bool { return false }, 0)
			return outcome.ExitCode, outcome.Err
		}
		if err := s.OpenHistory(); err != nil {
			return result.ExitBadInput, err
		}
		if err := s.OpenPool(); err != nil {
			return result.ExitOwnFailure, err
		}
		if s.NoPool != nil && o.Exec && s.Settings.Count != 0 && len(s.Settings.Tests) == 0 && !s.Flags.DryRun {
			return result.ExitOwnFailure, s.NoPool // better now than after the build
		}
		return serveAndRun(s, o, lit)
	})
}

func serveAndRun(s *session.Session, o Options, lit script) (int, error) {
	hook, err := python.InstallHook(s.Env)
	if err != nil {
		return result.ExitOwnFailure, err
	}
	defer hook.Remove()
	server, err := Serve(s, hook, o.Stderr)
	if err != nil {
		return result.ExitOwnFailure, err
	}
	outcome := s.RunCommand(o.command(lit, server.In(hook.In(s.Env))), server.Testing, summaryPatience)
	server.Close()
	if !server.verbose.Load() {
		s.Table = io.Discard
	}
	switch {
	case outcome.Err != nil || s.Signal() != 0:
	case o.Exec && outcome.ExitCode == 0 && server.discovered.Load() == 0:
		s.Record.Fail(fmt.Errorf("no lit ran under %s, so no test had a GPU lease; check that it starts lit 14 or later and keeps PYTHONPATH", o.Args[0]))
	case !o.Exec && server.Calls.Load() == 0:
		s.Record.Fail(fmt.Errorf("%s ended without asking for GPU leases; use --gpu-lit to name the Python script of lit 14 to 22", lit.path))
	}
	return outcome.ExitCode, outcome.Err
}

// command returns lit or the --gpu-exec command.
func (o Options) command(lit script, env environ.Env) proc.Command {
	command := proc.Command{Args: o.Args, Env: env, Stdin: o.Stdin, Stdout: o.Stdout, Stderr: o.Stderr}
	if !o.Exec {
		command.Args, command.Env = lit.command(o.Args, env)
	}
	return command
}
