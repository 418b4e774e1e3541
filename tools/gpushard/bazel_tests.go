package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/frontend/bazel"
	"gpushard/internal/host/gpu"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// test runs Bazel's test or coverage command under the wrapper, and reports however it ends.
func (f *bazelFront) test(session *bazel.Session) error {
	settings, r, err := f.wrap(session)
	if err != nil {
		return err
	}
	dir, err := f.bazelReportDir(settings, session.Workspace)
	if err != nil {
		return err
	}
	cache, err := session.UseCache(settings.Cache)
	if err != nil {
		return err
	}
	defer cache.PrintLine()
	run := r.NewRun("bazel")
	outcome, err := session.Run()
	if err != nil {
		return err
	}
	run.Interrupted, f.reported = outcome.Interrupted, true
	run.Tests = outcome.Tests()
	r.FinishRun(&run)
	run.Cache = cache.Finish(outcome, run.Tests, dir)
	hasTests := len(run.Tests) > 0
	run.Tests = outcome.WithOwnFailure(run.Tests)
	if hasTests || outcome.Interrupted {
		err = f.publish(dir, run, f.stderr)
	} else {
		err = report.Write(dir, run) // Bazel has said why nothing ran
	}
	if err != nil {
		f.console.Warnf("%v", err)
	}
	session.AdviseOnWaits(outcome.Build, run.Tests)
	return exitError{code: outcome.ExitCode}
}

// reportRefusal replaces an earlier run's report, which CI would otherwise publish as this one's.
func (f *bazelFront) reportRefusal(reason error) {
	here, err := os.Getwd()
	if err != nil {
		return
	}
	workspace, _ := bazelrc.FindWorkspace(here)
	workspace = cmp.Or(workspace, here)
	// Any other setting may be the very thing that was refused, so the folder is sought without them.
	settings := config.Settings{ReportDir: cmp.Or(f.set.Lookup("report-dir").Value.String(), f.env.Get("GPUSHARD_REPORT_DIR"))}
	if settings.ReportDir == "" {
		file := cmp.Or(f.set.Lookup("settings").Value.String(), f.env.Get("GPUSHARD_SETTINGS"), filepath.Join(workspace, config.FileName))
		_ = config.ReadFile(file, &settings) // it fills in what precedes a fault
	}
	if dir, err := f.bazelReportDir(settings, workspace); err == nil {
		_ = report.Write(dir, bazel.Refused(reason)) // the old one is gone, and the refusal is what the user must see
	}
}

// wrap finds the pool and adds the wrapper to the session, failing now on what would fail every test.
func (f *bazelFront) wrap(session *bazel.Session) (config.Settings, *runner.Runner, error) {
	if err := f.refuseLateFlags(session); err != nil {
		return config.Settings{}, nil, err
	}
	env, err := session.SettingsEnv()
	if err != nil {
		return config.Settings{}, nil, err
	}
	settings, err := f.flags.Load(env, session.Workspace)
	if err != nil {
		return settings, nil, err
	}
	if jobs := session.LocalTestJobs(); jobs > 0 && !f.flags.Given("max-jobs") {
		settings.MaxJobs = jobs
	}
	plan := bazel.Plan{Settings: settings, Env: env, RunID: rand.Text()}
	options := runner.Options{Settings: settings, Env: env, Console: f.console}
	r, err := runner.Open(options)
	switch {
	case errors.Is(err, gpu.ErrNoGPU) && (session.TestsAreRemote() || settings.Count == 0):
		options.Pool = &gpu.Pool{}
		r, err = runner.Open(options)
	case err == nil:
		if err = r.Check(); err == nil {
			plan.LeaseToken, err = r.Leases().Token()
		}
	}
	if err != nil {
		return settings, nil, err
	}
	plan.Pool, plan.Settings.JobsPerGPU = r.Pool(), r.JobsPerGPU()
	plan.Quarantined = len(r.Quarantined())
	return settings, r, session.Wrap(plan)
}

// bazelReportDir returns the report folder, made and emptied of any earlier run's report.
func (a *app) bazelReportDir(settings config.Settings, workspace string) (dir string, err error) {
	if dir = settings.ReportDir; dir == "" {
		if dir, err = report.DefaultDir(a.env, workspace, "bazel"); err != nil {
			return "", err
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", fmt.Errorf("cannot make the report folder: %w; choose another with --report-dir", err)
	}
	return dir, report.Clear(dir)
}

// publish prints a run's table, and writes its reports.
func (a *app) publish(dir string, run result.Run, table io.Writer) error {
	report.PrintTable(table, run)
	if err := report.Write(dir, run); err != nil {
		return err
	}
	a.console.Printf("report: %s", filepath.Join(dir, report.PageFile))
	return nil
}
