// Package ctest runs the user's own ctest with a GPU lease for each test.
//
// ctest reads its tests through a private folder that puts a relay in front of each. ctest still
// selects, starts, judges and prints them; the relay hands each to this process, which runs it on a
// lease and sends back its output and exit status. docs/design.md has the reasons.
package ctest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"gpushard/internal/base/environ"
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
	// timedOut is set once a test has, after which no reader of the output may hold the run.
	timedOut atomic.Bool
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
	code, err = c.runDivided(ctx)
	if refusal, refused := errors.AsType[refusedError](err); refused {
		_, _ = c.options.Stderr.Write(refusal.output)
		return refusal.code, nil
	}
	return code, err
}

// runDivided lists the tests, and runs each on a lease of its own.
func (c *call) runDivided(ctx context.Context) (code int, err error) {
	p := &plan{}
	if p.tree, err = c.findTree(ctx); err != nil {
		return result.ExitBadInput, err
	}
	if !p.hasTestfile() {
		return c.runPlain(ctx) // ctest says what is missing, and --no-tests decides the exit code
	}
	if p.standIn, err = newStandIn(c.options.Env, p.dir); err != nil {
		return result.ExitOwnFailure, err
	}
	defer func() { err = errors.Join(err, p.standIn.remove()) }()
	if p.tests, err = c.list(ctx, p.standIn); err != nil {
		return result.ExitOwnFailure, err
	}
	if err := c.complete(p); err != nil {
		return result.ExitBadInput, err
	}
	if p.suite, err = suite.New(c.Session, p.queued, p.options); err != nil {
		return result.ExitOwnFailure, err
	}
	if emptyShard := len(p.queued) == 0 && len(p.tests) > 0; emptyShard || c.Flags.DryRun {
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
