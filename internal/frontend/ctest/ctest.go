// Package ctest runs the user's own ctest with a GPU lease for each test.
//
// ctest reads its tests through a private folder that puts a relay in front of each. ctest still
// selects, starts, judges and prints them; the relay hands each to this process, which runs it on a
// lease and sends back its output and exit status. docs/ctest.md has the reasons.
package ctest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/session"
	"gpushard/internal/engine/suite"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// Options describe one call of ctest.
type Options struct {
	// Ctest is the program, by default the ctest on PATH.
	Ctest string
	Args  []string
	// Dir and Env are ctest's, by default the session's.
	Dir string
	Env environ.Env
	// Shard counts from 1 to Shards. Both are 0 for the whole list.
	Shard, Shards         int
	Stdin, Stdout, Stderr *os.File
	// Signals are passed on to ctest. Without them it is stopped when the context ends.
	Signals <-chan os.Signal
}

// call is one ctest in a session.
type call struct {
	*session.Session
	options Options
	line    commandLine
	// failed names the tests that failed, as ctest knows them.
	failed []string
}

// Run runs ctest in a session of its own, and returns as session.Run does.
func Run(run session.Options, o Options) (int, error) {
	run.NoReport = !RunsTests(o.Args)
	run.Quiet = run.NoReport
	return session.Run(run, func(s *session.Session) (int, error) {
		if !run.NoReport {
			if err := s.OpenHistory(); err != nil {
				return result.ExitBadInput, err
			}
			if err := s.OpenPool(); err != nil {
				return result.ExitOwnFailure, err
			}
		}
		o.Signals = s.Signals
		c := newCall(s, o)
		code, err := c.run(s.Context)
		if len(c.failed) > 0 {
			s.Record.Update(func(run *result.Run) { run.Rerun = rerunCommand(s.Command, c.line, c.failed) })
		}
		return code, err
	})
}

// RunIn runs ctest in a session whose history and pool are open, and returns its exit code. Any
// number may run at once. The program must call RelayIfAsked.
func RunIn(ctx context.Context, s *session.Session, o Options) (int, error) {
	return newCall(s, o).run(ctx)
}

func newCall(s *session.Session, o Options) *call {
	if o.Dir = cmp.Or(o.Dir, s.Dir); o.Env == nil {
		o.Env = s.Env
	}
	return &call{Session: s, options: o, line: parseCommandLine(o.Args)}
}

func (c *call) run(ctx context.Context) (code int, err error) {
	if c.options.Ctest, err = proc.LookPath(cmp.Or(c.options.Ctest, "ctest"), c.options.Env); err != nil {
		return result.ExitBadInput, fmt.Errorf("%w; put ctest on PATH, or name it with --ctest", err)
	}
	if !RunsTests(c.options.Args) {
		return c.runPlain(ctx)
	}
	if mode := c.line.undividedMode(); mode != "" {
		return c.runUndivided(ctx, mode)
	}
	tests, err := c.list(ctx)
	if refusal, refused := errors.AsType[refusedError](err); refused {
		_, _ = c.options.Stderr.Write(refusal.output)
		return refusal.code, nil
	} else if err != nil {
		return result.ExitOwnFailure, err
	}
	if len(tests) == 0 {
		return c.runPlain(ctx) // ctest says so, and --no-tests decides the exit code
	}
	p, err := c.plan(ctx, tests)
	if err != nil {
		return result.ExitBadInput, err
	}
	if p.suite, err = suite.New(c.Session, p.queued, p.options); err != nil {
		return result.ExitOwnFailure, err
	}
	if c.Flags.DryRun || len(p.queued) == 0 {
		return 0, nil
	}
	return c.runPlan(ctx, p)
}

func (c *call) runPlain(ctx context.Context) (int, error) {
	if c.Flags.DryRun {
		return 0, nil
	}
	outcome := c.runCtest(ctx, c.options.Args, nil)
	return outcome.ExitCode, outcome.Err
}

// runUndivided gives a ctest whose tests cannot be reached the whole pool, as one test.
func (c *call) runUndivided(ctx context.Context, mode string) (int, error) {
	if c.options.Shards > 0 {
		return result.ExitBadInput, fmt.Errorf("--num-shards cannot divide a ctest with %s; remove one of them", mode)
	}
	whole := suite.Shard(c.Session, []string{"ctest " + mode}, 0, 0)
	declared := config.Declaration{Source: "ctest " + mode, Set: map[string]string{"count": "all"}}
	var err error
	if whole[0].Needs, whole[0].Why, err = c.Needs(config.Subject{Name: whole[0].Name, Declared: []config.Declaration{declared}, Env: c.options.Env}); err != nil {
		return result.ExitBadInput, err
	}
	one, err := suite.New(c.Session, whole, suite.Options{})
	if err != nil {
		return result.ExitOwnFailure, err
	}
	c.Console.Warnf("with %s, ctest's tests cannot have a lease each, so ctest runs as one test", mode)
	code := 0
	_ = one.Run(ctx, func(ctx context.Context, _ *suite.Test, run func(runner.Job) result.Test) {
		ran := run(runner.Job{
			Args: slices.Concat([]string{c.options.Ctest}, c.options.Args), Env: c.options.Env,
			Execute: func(ctx context.Context, attempt runner.Attempt) runner.Verdict {
				command := attempt.Command()
				command.Dir, command.Stdin = c.options.Dir, c.options.Stdin
				c.connect(&command, nil, attempt.Output)
				return runner.Verdict{Outcome: proc.Run(ctx, command)}
			},
		})
		code = ran.Deciding().ExitCode
	})
	return code, nil
}
