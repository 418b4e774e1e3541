package command

import (
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/engine/session"
	"gpushard/internal/host/gpu"
	"gpushard/internal/result"
)

// InSession returns a session's options as a single command needs them. It reports only where it
// is told to: the settings file's folder is for whole runs, which each command would overwrite.
func InSession(run session.Options) session.Options {
	inner := run.Env.Has(runner.WrappedVariable) || run.Env.Get("TEST_TARGET")+run.Env.Get("XML_OUTPUT_FILE") != ""
	run.NoReport = !run.Flags.Given("report-dir") && (inner || run.Env.Get("GPUSHARD_REPORT_DIR") == "")
	run.Quiet, run.Unannounced, run.OwnSignals, run.Table = run.NoReport, true, true, nil
	return run
}

// Wrap runs the test in a session of its own, and returns the attempt whose exit is the wrapper's.
// load gives the settings, and the pool if the front end above has chosen it.
func (t *Test) Wrap(run session.Options, load func() (runner.Options, error)) result.Attempt {
	var options runner.Options
	var test result.Test
	run = InSession(run)
	run.Load = func() (_ config.Settings, err error) {
		if err = t.ClearJUnit(); err == nil {
			options, err = load()
		}
		return options.Settings, err
	}
	_, err := session.Run(run, func(s *session.Session) (int, error) {
		needs, why, err := t.open(s, options)
		switch {
		case err != nil:
			test = t.Refuse(err)
		case s.Flags.DryRun:
			s.List(t.Name, needs, why)
			test.Status = result.Skipped
		default:
			t.noHistory = s.Settings.NoLearn
			test = t.Run(s.Runner, needs)
		}
		s.Record.Add(test)
		return test.Deciding().ExitCode, nil
	})
	if test.Status == "" {
		test = t.Refuse(err)
	} else if err != nil {
		t.Console.Warnf("%v", err)
	}
	return test.Deciding()
}

// open works out the test's needs, and gives the session a pool that suits them.
func (t *Test) open(s *session.Session, options runner.Options) (needs config.Needs, why []config.Declaration, err error) {
	env := s.Env
	if env.Has(runner.WrappedVariable) {
		env = s.Flags.WithoutOverridden(env)
	}
	if needs, why, err = s.Settings.Explain(config.Subject{Name: t.Name, Env: env}); err != nil {
		return needs, nil, err
	}
	options.Settings.Arch, options.Discover = needs.Arch, gpu.DiscoverDevices
	if needs.Count == 0 && options.Pool == nil {
		options.Pool = &gpu.Pool{} // so that it runs on a host with no GPU
	}
	if s.Runner, err = runner.Open(options); err == nil {
		err = s.ShareJITCaches()
	}
	return needs, why, err
}
