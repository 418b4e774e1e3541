// Package script runs a command, and takes over the test runners that it starts. docs/exec.md has the reasons.
package script

import (
	"os"
	"slices"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/python"
	"gpushard/internal/engine/session"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// summaryPatience is how long the runners have for their summaries after a stop signal.
const summaryPatience = 14 * time.Second

// Server takes over each run of one tool.
type Server interface {
	// In returns an environment in which the tool calls this server.
	In(environ.Env) environ.Env
	// Testing reports whether a run of the tool has tests under way, or is reporting on them.
	Testing() bool
	// Close returns when the tests of every run are in the session's record.
	Close()
}

// Serve starts a Server in a session whose history and pool are open.
type Serve func(*session.Session, *python.Hook) (Server, error)

// Step changes the command's environment before it starts. after, unless it is nil, is called when
// the command has ended, before the report is written. Bazel sees none of the changes. An error
// refuses the run as bad input.
type Step func(s *session.Session, env environ.Env) (changed environ.Env, after func(proc.Outcome), err error)

// Options describe one run of a command.
type Options struct {
	Args                  []string
	Stdin, Stdout, Stderr *os.File
	Servers               []Serve
	Steps                 []Step
}

// Run runs the command in a session, and returns as session.Run does.
func Run(run session.Options, o Options) (int, error) {
	return session.Run(run, func(s *session.Session) (int, error) {
		if err := s.OpenHistory(); err != nil {
			return result.ExitBadInput, err
		}
		if err := s.OpenPool(); err != nil {
			return result.ExitOwnFailure, err
		}
		return RunIn(s, o)
	})
}

// RunIn runs the command in a session whose history and pool are open.
func RunIn(s *session.Session, o Options) (int, error) {
	hook, err := python.InstallHook(s.Env)
	if err != nil {
		return result.ExitOwnFailure, err
	}
	s.OnClose(hook.Remove)
	env := s.Env
	var outcome proc.Outcome
	for _, step := range o.Steps {
		var after func(proc.Outcome)
		if env, after, err = step(s, env); err != nil {
			return result.ExitBadInput, err
		} else if after != nil {
			defer func() { after(outcome) }()
		}
	}
	var servers []Server
	for _, serve := range o.Servers {
		server, err := serve(s, hook)
		if err != nil {
			return result.ExitOwnFailure, err
		}
		defer server.Close()
		servers, env = append(servers, server), server.In(env)
	}
	command := proc.Command{Args: o.Args, Env: hook.In(env), Stdin: o.Stdin, Stdout: o.Stdout, Stderr: o.Stderr}
	outcome = s.RunCommand(command, func() bool { return slices.ContainsFunc(servers, Server.Testing) }, summaryPatience)
	return outcome.ExitCode, outcome.Err
}
