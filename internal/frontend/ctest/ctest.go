// Package ctest runs the user's own ctest with a GPU lease for each test.
//
// ctest reads its tests through a private folder that puts a relay in front of each. ctest still
// selects, starts, judges and prints them; the relay hands each to this process, which runs it on a
// lease and sends back its output and exit status. docs/design.md has the reasons.
package ctest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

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
	// Shard counts from 1 to Shards. Both are 0 for the whole list.
	Shard, Shards         int
	Stdin, Stdout, Stderr *os.File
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
		c := &call{Session: s, options: o, line: parseCommandLine(o.Args)}
		code, err := c.run()
		if len(c.failed) > 0 {
			s.Record.Update(func(run *result.Run) { run.Rerun = rerunCommand(s.Command, c.line, c.failed) })
		}
		return code, err
	})
}

func (c *call) run() (code int, err error) {
	if c.options.Ctest, err = proc.LookPath(cmp.Or(c.options.Ctest, "ctest"), c.Env); err != nil {
		return result.ExitBadInput, fmt.Errorf("%w; put ctest on PATH, or name it with --ctest", err)
	}
	if !RunsTests(c.options.Args) {
		return c.runPlain()
	}
	if mode := c.line.undividedMode(); mode != "" {
		return c.runUndivided(mode)
	}
	code, err = c.runDivided()
	if refusal, refused := errors.AsType[refusedError](err); refused {
		_, _ = c.options.Stderr.Write(refusal.output)
		return refusal.code, nil
	}
	return code, err
}

// runDivided lists the tests, and runs each on a lease of its own.
func (c *call) runDivided() (code int, err error) {
	p := &plan{}
	if p.tree, err = c.findTree(); err != nil {
		return result.ExitBadInput, err
	}
	if !p.hasTestfile() {
		return c.runPlain() // ctest says what is missing, and --no-tests decides the exit code
	}
	if p.standIn, err = newStandIn(c.Env, p.dir); err != nil {
		return result.ExitOwnFailure, err
	}
	defer func() { err = errors.Join(err, p.standIn.remove()) }()
	if p.tests, err = c.list(p.standIn); err != nil {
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
	return c.runPlan(p)
}

func (c *call) runPlain() (int, error) {
	if c.Flags.DryRun {
		return 0, nil
	}
	outcome := c.runCtest(c.options.Args, nil)
	return outcome.ExitCode, outcome.Err
}
