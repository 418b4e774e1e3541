// Package pytest runs the user's own pytest with its items spread over leased GPUs.
//
// A plugin connects each pytest to this process. That pytest, the controller, still collects and
// displays. Its items run in workers, which a crew starts and feeds. docs/design.md has the reasons.
package pytest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/engine/python"
	"gpushard/internal/engine/session"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// summaryPatience is how long a stopped pytest has for its workers' teardown, its summary and its reports.
const summaryPatience = 14 * time.Second

// listingFlags make pytest exit without running an item.
var listingFlags = []string{
	"-h", "--help", "-V", "--version", "--co", "--collect-only", "--collectonly", "--markers", "--fixtures", "--funcargs", "--fixtures-per-test",
}

// Options describe one run of gpushard pytest.
type Options struct {
	Args []string
	// Python, if set, is the interpreter whose pytest runs.
	Python string
	// Shard counts from 1. Shards is 0 for the whole suite.
	Shard, Shards         int
	Stdin, Stdout, Stderr *os.File
}

// Run runs pytest in a session, and returns as session.Run does.
func Run(run session.Options, o Options) (int, error) {
	listing := slices.ContainsFunc(o.Args, func(arg string) bool { return slices.Contains(listingFlags, arg) })
	nested := python.TakesOver(run.Env, "pytest")
	if listing || nested || localRank(run.Env) > 0 {
		run.NoReport, run.Quiet, run.Table = true, true, nil
	}
	return session.Run(run, func(s *session.Session) (int, error) {
		program, err := find(o.Python, s.Env)
		if err != nil {
			return result.ExitNotFound, err
		}
		if nested && (o.Shards > 0 || s.Flags.DryRun) {
			return result.ExitBadInput, errors.New("another gpushard started this one, so --num-shards and --dry-run cannot apply; run this command by itself")
		} else if nested {
			s.Console.Printf("another gpushard started this one, and its flags are the ones that apply")
			outcome := proc.Run(context.Background(), proc.Command{
				Args: slices.Concat(program, o.Args), Env: s.Env, Stdin: o.Stdin, Stdout: o.Stdout, Stderr: o.Stderr, Signals: s.Signals,
			})
			return outcome.ExitCode, outcome.Err
		}
		if err := s.OpenHistory(); err != nil {
			return result.ExitBadInput, err
		}
		if err := s.OpenPool(); err != nil {
			return result.ExitOwnFailure, err
		}
		hook, err := python.InstallHook(s.Env)
		if err != nil {
			return result.ExitOwnFailure, err
		}
		defer hook.Remove()
		server, err := Serve(s, hook, o.Shard, o.Shards)
		if err != nil {
			return result.ExitOwnFailure, err
		}
		outcome := server.runCommand(slices.Concat(program, o.Args), o)
		server.Close()
		if server.Calls.Load() == 0 && outcome.ExitCode == 0 && !listing && s.Signal() == 0 {
			s.Record.Fail(fmt.Errorf("%s ended without asking for GPU leases; it must be pytest 7 or later, and keep PYTHONPATH", program[0]))
		}
		return outcome.ExitCode, outcome.Err
	})
}

func (sv *Server) runCommand(args []string, o Options) proc.Outcome {
	forward := make(chan os.Signal, 1)
	command := proc.Command{
		Args: args, Env: sv.hook.In(sv.In(sv.Env)), Stdin: o.Stdin, Stdout: o.Stdout, Stderr: o.Stderr,
		Signals: forward, Supervised: true,
	}
	if sv.Flags.DryRun {
		command.Stdout = o.Stderr // the list goes to stdout
	}
	ended := make(chan proc.Outcome, 1)
	go func() { ended <- proc.Run(context.Background(), command) }()
	select {
	case outcome := <-ended:
		return outcome
	case signal := <-sv.Signals:
		if sv.Testing() { // it is told that its run was cut short, and ends by itself
			select {
			case outcome := <-ended:
				return outcome
			case <-time.After(sv.SummaryPatience(summaryPatience)):
			}
		}
		forward <- signal
		return <-ended
	}
}

// find returns the command that starts the user's pytest.
func find(interpreter string, env environ.Env) ([]string, error) {
	if interpreter = cmp.Or(interpreter, env.Get("GPUSHARD_PYTHON")); interpreter != "" {
		return []string{interpreter, "-m", "pytest"}, nil
	}
	for _, name := range []string{"pytest", "pytest-3"} {
		if path, err := proc.LookPath(name, env); err == nil {
			return []string{path}, nil
		}
	}
	return nil, errors.New("pytest is not on PATH; install it, or name the interpreter that has it with --python")
}
