// Package script runs a command, and takes over the test runners that it starts. docs/design.md has the reasons.
//
// lit and pytest call in through a hook on PYTHONPATH. ctest and Bazel are reached through
// stand-ins, which start the gpushard command for that tool; it hands its results back.
package script

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/cache/compile"
	"gpushard/internal/config"
	"gpushard/internal/engine/python"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/session"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// After a stop signal, lit and pytest have summaryPatience for their summaries. Another gpushard
// has handoverPatience, which outlasts its wait for Bazel.
const summaryPatience, handoverPatience = 14 * time.Second, 24 * time.Second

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

// Options describe one run of a command.
type Options struct {
	Args                  []string
	Stdin, Stdout, Stderr *os.File
	Servers               []Serve
	// CtestRunsTests reports whether a ctest with these arguments runs any.
	CtestRunsTests func(args []string) bool
}

// Run runs the command in a session, and returns as session.Run does. The program must call StandInIfAsked.
func Run(run session.Options, o Options) (int, error) {
	if session.FindOuter(run.Env) != nil {
		return runNested(run, o)
	}
	run.Script = true
	return session.Run(run, func(s *session.Session) (int, error) {
		if err := s.OpenHistory(); err != nil {
			return result.ExitBadInput, err
		}
		if err := s.OpenPool(); err != nil {
			return result.ExitOwnFailure, err
		}
		env := exportSettings(s)
		var outcome proc.Outcome
		if s.Settings.CompileCache != config.CompileCacheOff && !env.Has(compile.RunVariable) {
			compiles, err := cacheCompiles(s, env)
			if err != nil {
				return result.ExitBadInput, err
			}
			env = compiles.Env
			defer func() { closeCompiles(s, compiles, outcome.ExitCode != 0) }()
		}
		t, err := takeOver(s, o.Servers, run.Env, env)
		if err != nil {
			return result.ExitOwnFailure, err
		}
		outcome = t.run(o)
		t.remark(o.Args[0], outcome)
		return outcome.ExitCode, outcome.Err
	})
}

func runNested(run session.Options, o Options) (int, error) {
	if run.Flags.DryRun {
		return result.ExitBadInput, errors.New("another gpushard started this one, so --dry-run cannot apply; run this command by itself")
	}
	run.NoReport, run.Quiet, run.Table = true, true, nil
	return session.Run(run, func(s *session.Session) (int, error) {
		s.Console.Printf("another gpushard started this one, and its flags are the ones that apply")
		outcome := proc.Run(context.Background(), proc.Command{
			Args: throughStandIn(s.Env.Get(runner.ScriptVariable), o.Args), Env: s.Env, Signals: s.Signals,
			Stdin: o.Stdin, Stdout: o.Stdout, Stderr: o.Stderr, Supervised: true, LeaveRunning: true,
		})
		return outcome.ExitCode, outcome.Err
	})
}

// run runs the command, and returns when the results of its runners are in the record.
func (t *takeover) run(o Options) proc.Outcome {
	watching, stopWatching := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	command := proc.Command{
		Args: throughStandIn(t.hook.Dir, o.Args), Env: t.env, Stdin: o.Stdin, Stdout: o.Stdout, Stderr: o.Stderr, LeaveRunning: true,
		Started: func(root int) { watcher.Go(func() { t.watch(watching, root, o.CtestRunsTests) }) },
	}
	if t.Flags.DryRun {
		command.Stdout = o.Stderr // the list goes to stdout
	}
	signalled := sync.OnceValue(time.Now)
	outcome := t.RunCommand(command, func() bool {
		return time.Since(signalled()) < summaryPatience && slices.ContainsFunc(t.servers, Server.Testing) || t.gatherer.Testing()
	}, handoverPatience)
	stopWatching()
	watcher.Wait()
	t.close()
	return outcome
}

// remark says what the exit code, which is the command's own, does not.
func (t *takeover) remark(program string, outcome proc.Outcome) {
	var commands []result.Command
	var failures int
	t.Record.Update(func(run *result.Run) {
		commands = slices.Clone(run.Commands)
		for _, test := range run.Tests {
			if test.Status.IsFailure() {
				failures++
			}
		}
	})
	t.warnOfUnreadSettings(commands)
	switch {
	case outcome.Err != nil || t.Signal() != 0:
	case len(commands) == 0:
		t.Console.Printf("no lit, pytest, ctest, Bazel or 'gpushard run' was reached under %s, so no test had a GPU lease", console.Printable(program))
	case failures > 0 && outcome.ExitCode == 0:
		t.Console.Warnf("%s failed, but %s exited with 0, and so does gpushard", console.Count(failures, "test"), console.Printable(program))
	}
}

// warnOfUnreadSettings names a settings file that a lit or pytest would have found by itself. When
// the run has none, the other runners do find theirs, but these two are served by this process.
func (t *takeover) warnOfUnreadSettings(commands []result.Command) {
	searched := map[string]bool{}
	for _, command := range commands {
		if t.Settings.File != "" || command.Tool != "lit" && command.Tool != "pytest" || searched[command.Dir] {
			continue
		}
		searched[command.Dir] = true
		if own, _ := new(config.Flags).Load(t.Env, command.Dir); own.File != "" {
			t.Console.Warnf("%s ran without the rules in %s; name that file in gpushard exec's --settings", command.Tool, console.Printable(own.File))
			return
		}
	}
}
