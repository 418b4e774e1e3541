// Package lit runs the user's own lit with a GPU lease for each test.
//
// A hook on PYTHONPATH connects each lit to this process. lit still finds, runs and displays its
// tests; this side decides when each starts and takes it through the runner. docs/lit.md has the reasons.
package lit

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/engine/history"
	"gpushard/internal/engine/runner"
	"gpushard/internal/host/gpu"
	"gpushard/internal/result"
)

// Options describe one run of litshim.
type Options struct {
	// Args are lit's arguments, or with Exec a command that starts any number of lits.
	Args []string
	Exec bool
	// Lit, History and Plan are paths. Each may be empty.
	Lit, History, Plan string
	Settings           config.Settings
	// CacheFlags are Bazel's flags for reaching Settings.Cache.
	CacheFlags    []string
	CacheReadOnly bool
	// Heartbeat is the time between lines that name the running tests, or 0 for none.
	Heartbeat time.Duration

	// Dir is the working directory.
	Dir                   string
	Env                   environ.Env
	Stdin, Stdout, Stderr *os.File
	Console               *console.Console
	// Signals are those that ask the run to stop.
	Signals <-chan os.Signal
}

// shim is what the lits of one run share.
type shim struct {
	Options
	runner *runner.Runner
	runID  string
	// noPool says why no test can have a GPU. It matters only once a test needs one.
	noPool  error
	timings *timings
	plan    history.Timings
	monitor monitor
	record  record
	// reportDir readies the folder when the first tests are selected. It is "" if there is none.
	reportDir func() (string, error)
	// testing counts the lits that have started their tests and not yet hung up.
	testing atomic.Int32
}

// Run runs lit or the command, writes the reports and returns the exit code. An error is for the
// user to read, and comes with a code other than 0.
func Run(o Options) (code int, err error) {
	var lit script
	if !o.Exec {
		if lit, err = findLit(o.Lit, o.Args, o.Dir, o.Env); err != nil {
			return result.ExitBadInput, err
		}
	}
	sh := &shim{Options: o, runID: rand.Text()}
	sh.monitor = monitor{console: o.Console, underWay: map[*test]activity{}}
	sh.record = record{taken: map[string]bool{}, parts: map[[2]int]bool{}}
	sh.reportDir = sync.OnceValues(sh.prepareReportDir)
	if underHook(o.Env) {
		o.Console.Printf("another litshim started this one, and its flags are the ones that apply")
		outcome, _ := sh.runCommand(lit, o.Env, func(error) {})
		return outcome.ExitCode, outcome.Err
	}

	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	if sh.timings, err = openTimings(ctx, o); err != nil {
		return result.ExitBadInput, err
	}
	defer sh.timings.close()
	if sh.plan, err = loadPlan(o.Plan, sh.timings.path); err != nil {
		return result.ExitBadInput, err
	}
	if err := sh.openRunner(); err != nil {
		return result.ExitOwnFailure, err
	}
	return sh.run(ctx, stop, lit)
}

func (sh *shim) run(ctx context.Context, stop context.CancelCauseFunc, lit script) (int, error) {
	hook, err := installHook(sh.Env)
	if err != nil {
		return result.ExitOwnFailure, err
	}
	var sessions sync.WaitGroup
	sessions.Go(func() {
		for conn, err := hook.listener.AcceptUnix(); err == nil; conn, err = hook.listener.AcceptUnix() {
			sessions.Go(func() { sh.serve(ctx, conn) })
		}
	})
	go sh.monitor.watch(ctx, sh.Heartbeat)

	run := sh.runner.NewRun("lit")
	outcome, signal := sh.runCommand(lit, hook.in(sh.Env), stop)
	hook.remove()
	sessions.Wait()

	code := outcome.ExitCode
	if signal != 0 {
		code = result.ExitSignalBase + int(signal)
	}
	err = cmp.Or(outcome.Err, sh.record.problem)
	if err == nil && signal == 0 {
		err = sh.checkThatLitRan(lit, code)
	}
	run.Interrupted = signal != 0 || sh.record.interrupted
	err = errors.Join(err, sh.writeReports(run, code != 0))
	if !sh.record.dryRun {
		sh.timings.save(context.WithoutCancel(ctx), history.FromTests(sh.record.tests))
	}
	if err != nil && code == 0 {
		code = result.ExitOwnFailure
	}
	return code, err
}

func (sh *shim) checkThatLitRan(lit script, code int) error {
	switch {
	case sh.Exec && code == 0 && sh.record.discovered == 0:
		return fmt.Errorf("no lit ran under %s, so no test had a GPU lease; check that it starts lit 14 or later and keeps PYTHONPATH", sh.Args[0])
	case !sh.Exec && sh.record.lits == 0:
		return fmt.Errorf("%s ended without asking for GPU leases; use --gpu-lit to name the Python script of lit 14 to 22", lit.path)
	}
	return nil
}

// openRunner lets a host with no usable GPU get as far as listing tests, or running those that need none.
func (sh *shim) openRunner() (err error) {
	options := runner.Options{Settings: sh.Settings, Env: sh.Env, Console: sh.Console, RunID: sh.runID}
	sh.runner, err = runner.Open(options)
	switch {
	case errors.Is(err, gpu.ErrNoGPU) || errors.Is(err, gpu.ErrMasked) || errors.Is(err, gpu.ErrPermission):
		sh.noPool, options.Pool = err, &gpu.Pool{}
		sh.runner, err = runner.Open(options)
	case err == nil:
		sh.noPool = sh.runner.Check()
	}
	if err == nil && sh.Exec && sh.Settings.Count != 0 && len(sh.Settings.Tests) == 0 {
		return sh.noPool // better now than after the build
	}
	return err
}

// pinToPool returns env for a process that may use any GPU of the pool.
func (sh *shim) pinToPool(env environ.Env) environ.Env {
	pool := sh.runner.Pool()
	return pool.Host.Pin(env, pool.Devices)
}
