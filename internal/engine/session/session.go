// Package session owns one run of a front end from start to end: its settings, signals, pool,
// history and report folder. However the run ends, it leaves a report that agrees with the exit code.
package session

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/cache/jit"
	"gpushard/internal/config"
	"gpushard/internal/engine/history"
	"gpushard/internal/engine/learn"
	"gpushard/internal/engine/runner"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/proc"
	"gpushard/internal/host/usage"
	"gpushard/internal/result"
)

// Options describe a run.
type Options struct {
	// Tool names the front end in the report, the default report folder and the history.
	Tool string
	// Command is the whole command line, as typed.
	Command []string
	Flags   *Flags
	// Dir is where the settings file is sought, and which project the run belongs to.
	Dir     string
	Env     environ.Env
	Console *console.Console
	// Stdout takes a dry run's list, and Table the closing summary. With no Table there is none.
	Stdout, Table io.Writer

	// Load, if set, takes the place of Flags.Load(Env, Dir).
	Load func() (config.Settings, error)
	// BazelOptions are those of the user's Bazel command, which may hold the cache's credentials.
	BazelOptions bazelrc.Options
	// Folder, if set, names the default report folder in place of Tool.
	Folder string
	// Clear, if set, removes the front end's own files of an earlier run from the report folder.
	Clear func(dir string) error
	// NoReport leaves the report folder alone, as a run that only lists its tests must.
	NoReport bool
	// OwnSignals says that the front end catches the stop signals itself, and tells Stop of them.
	OwnSignals bool
	// Quiet leaves out the line that names the settings file, and Unannounced the one that names the report.
	Quiet, Unannounced bool
	// Script gives each runner its own Part. Outer, if set, is the script's run that this one is a part of.
	Script bool
	Outer  *Outer
	// OneSuite makes the parts of a script one suite: all have the whole pool, and a failure to serve one fails the run.
	OneSuite bool
}

// Session is a run in progress.
type Session struct {
	Options
	// Context ends at a stop signal, with a runner.SignalError as its cause, or when Stop is called.
	Context context.Context
	Stop    context.CancelCauseFunc
	// Signals gets the stop signals too, for a front end that passes them on.
	Signals <-chan os.Signal
	// Settings may be changed until OpenPool.
	Settings config.Settings
	RunID    string
	// ReportDir is locked and holds no earlier report. It is empty when no report will be written.
	ReportDir string

	// Runner is set by OpenPool. NoPool says why no test can have a GPU, which matters once one needs it.
	Runner *runner.Runner
	NoPool error
	// JIT is set by OpenPool if the run shares the caches of JIT compilers.
	JIT *jit.Run
	// History and Plan are set by OpenHistory. Plan is nil unless the user named one.
	History *history.Store
	Plan    history.Timings

	// Rerun is nil without --rerun-failed.
	Rerun *Rerun

	Record Record
	*shared
}

// shared is what a session and its parts have in common.
type shared struct {
	Progress Progress

	start  time.Time
	rules  ruleUse
	dryRun []listed
	// displaced says that another run had the default report folder.
	displaced bool
	// stalled says that the run stopped itself because nobody reads its output.
	stalled atomic.Bool
	// meter and planner are nil in a run that does not learn.
	meter   *usage.Meter
	planner func() *learn.Planner
	closers []func()

	cacheWarning sync.Once
}

// Run opens a session, hands it to body and finishes it. It returns the exit code, and an error for
// the user to read. An error never comes with the code 0.
func Run(options Options, body func(*Session) (code int, err error)) (int, error) {
	s := &Session{Options: options, RunID: strconv.FormatUint(rand.Uint64(), 36), shared: &shared{start: time.Now()}}
	s.Record.recorded = &recorded{console: s.Console, oneSuite: s.OneSuite, wholeSuites: map[int]bool{}}
	s.Progress.console = s.Console
	s.Context, s.Stop = context.WithCancelCause(context.Background())
	defer s.close()
	if !s.OwnSignals {
		s.CatchSignals()
		go s.stopWhenStalled()
	}
	s.joinOuter()
	loadErr := s.loadSettings()
	if loadErr == nil {
		loadErr = s.loadRerun()
	}
	if s.Rerun.nothingToRun() { // the last report stays
		s.Console.Printf("nothing failed in the last report, so there is nothing to run")
		return s.finish(0, nil)
	}
	if err := cmp.Or(loadErr, s.claimReportDir()); err != nil {
		return s.finish(result.ExitBadInput, err)
	}
	if s.Settings.File != "" && !s.Quiet {
		s.Console.Printf("settings: %s", console.Printable(s.Settings.File))
	}
	return s.finish(body(s))
}

// Refuse leaves the failed report of a run that cannot start, such as one with a mistyped flag.
func Refuse(options Options, code int, reason error) (int, error) {
	options.Quiet, options.Flags.RerunFailed = true, false
	options.Flags.RecoverReportDir(options.Command)
	options.NoReport = options.NoReport && !options.Flags.Given("report-dir")
	_, _ = Run(options, func(*Session) (int, error) { return code, reason }) // a second fault would hide the first
	return code, reason
}

// OnClose has cleanup run once the report is written, the latest first.
func (s *Session) OnClose(cleanup func()) { s.closers = append(s.closers, cleanup) }

func (s *Session) close() {
	s.Stop(nil)
	for i := len(s.closers) - 1; i >= 0; i-- {
		s.closers[i]()
	}
}

func (s *Session) loadSettings() (err error) {
	if s.Load != nil {
		s.Settings, err = s.Load()
	} else {
		s.Settings, err = s.Flags.Load(s.Env, s.Dir, s.Command...)
	}
	if err != nil {
		s.Settings = config.Settings{ReportDir: s.Flags.ReportDir(s.Env, s.Dir, s.Command...)}
	}
	s.Settings.Spelling = s.Flags.Spelling
	return err
}

// CatchSignals has the stop signals end Context. Run calls it unless OwnSignals is set. They stay
// caught after the run, so that a second Ctrl-C cannot change its exit code.
func (s *Session) CatchSignals() {
	received, passed := make(chan os.Signal, 4), make(chan os.Signal, 4)
	proc.CatchStops(received)
	// Ctrl-C also ends the tee that reads our output, and the report is still to be written.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	s.Signals = passed
	go func() {
		for got := range received {
			s.Stop(runner.SignalError{Signal: got.(syscall.Signal)})
			select {
			case passed <- got:
			default:
			}
		}
	}()
}

// Signal returns the signal that stopped the run, or 0.
func (s *Session) Signal() syscall.Signal {
	stop, _ := errors.AsType[runner.SignalError](context.Cause(s.Context))
	return stop.Signal
}

// OpenPool finds the GPUs. A host with no usable one gets an empty pool and NoPool, so that it can
// still list tests and run those that need none.
func (s *Session) OpenPool() error {
	type opened struct {
		runner      *runner.Runner
		noPool, err error
	}
	options := runner.Options{Settings: s.Settings, Env: s.Env, Console: s.Console, RunID: s.RunID}
	done := make(chan opened, 1)
	go func() { // discovery on a sick GPU may never return
		var o opened
		switch o.runner, o.err = runner.Open(options); {
		case errors.Is(o.err, gpu.ErrNoGPU) || errors.Is(o.err, gpu.ErrMasked) || errors.Is(o.err, gpu.ErrPermission):
			o.noPool, options.Pool = o.err, &gpu.Pool{}
			o.runner, o.err = runner.Open(options)
		case o.err == nil:
			o.noPool = o.runner.Check()
		}
		done <- o
	}()
	select {
	case o := <-done:
		if s.Runner, s.NoPool = o.runner, o.noPool; o.err != nil {
			return o.err
		}
		if s.Outer != nil && s.Outer.HasPool && errors.Is(s.NoPool, gpu.ErrMasked) {
			s.Settings.Count = 0 // the script has hidden the GPUs from this runner
		}
		s.startLearning()
		return s.ShareJITCaches()
	case <-s.Context.Done():
		return context.Cause(s.Context)
	}
}

// PinToPool returns env for a process that may use any GPU of the pool.
func (s *Session) PinToPool(env environ.Env) environ.Env {
	pool := s.Runner.Pool()
	return pool.Host.Pin(env, pool.Devices)
}
