// Package lit runs the user's own lit with a GPU lease for each test.
//
// A hook on PYTHONPATH connects each lit to this process. lit still finds, runs and displays its
// tests; this side hands them to a suite, which decides when each starts. docs/lit.md has the reasons.
package lit

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"gpushard/internal/engine/python"
	"gpushard/internal/engine/session"
	"gpushard/internal/result"
)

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

// shim is what the lits of one run share.
type shim struct {
	*session.Session
	options Options
	// lits counts those that called in, discovered those that went on to find tests, and testing
	// those that have started their tests and not yet hung up.
	lits, discovered, testing atomic.Int32
	// verbose is set unless every lit was told to be quiet.
	verbose atomic.Bool
}

// Run runs lit or the command in a session, and returns as session.Run does.
func Run(run session.Options, o Options) (int, error) {
	nested := underHook(run.Env)
	run.NoReport = nested || !o.Exec && slices.ContainsFunc(o.Args, func(arg string) bool { return slices.Contains(listingFlags, arg) })
	run.Quiet = run.NoReport
	return session.Run(run, func(s *session.Session) (code int, err error) {
		sh := &shim{Session: s, options: o}
		var lit script
		if !o.Exec {
			if lit, err = findLit(o.Lit, o.Args, s.Dir, s.Env); err != nil {
				return result.ExitBadInput, err
			}
		}
		if nested {
			s.Console.Printf("another litshim started this one, and its flags are the ones that apply")
			outcome := sh.runCommand(lit, s.Env)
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
		return sh.run(lit)
	})
}

func (sh *shim) run(lit script) (int, error) {
	hook, err := python.InstallHook(sh.Env)
	if err != nil {
		return result.ExitOwnFailure, err
	}
	defer hook.Remove()
	listener, err := hook.Listen("lit")
	if err != nil {
		return result.ExitOwnFailure, err
	}
	var conversations sync.WaitGroup
	conversations.Go(func() {
		for conn, err := listener.AcceptUnix(); err == nil; conn, err = listener.AcceptUnix() {
			conversations.Go(func() { sh.serve(conn) })
		}
	})
	outcome := sh.runCommand(lit, hook.In(sh.Env).With(hookVariable, hook.Dir))
	_ = listener.Close()
	conversations.Wait()
	if !sh.verbose.Load() {
		sh.Table = io.Discard
	}
	switch {
	case outcome.Err != nil || sh.Signal() != 0:
	case sh.options.Exec && outcome.ExitCode == 0 && sh.discovered.Load() == 0:
		sh.Record.Fail(fmt.Errorf("no lit ran under %s, so no test had a GPU lease; check that it starts lit 14 or later and keeps PYTHONPATH", sh.options.Args[0]))
	case !sh.options.Exec && sh.lits.Load() == 0:
		sh.Record.Fail(fmt.Errorf("%s ended without asking for GPU leases; use --gpu-lit to name the Python script of lit 14 to 22", lit.path))
	}
	return outcome.ExitCode, outcome.Err
}
