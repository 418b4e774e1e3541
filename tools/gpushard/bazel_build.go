package main

import (
	"gpushard/internal/frontend/bazel"
	"gpushard/internal/report"
)

// build runs Bazel's build command with a cache, and says how it fared. It needs no GPU.
func (f *bazelFront) build(session *bazel.Session) error {
	if err := f.refuseLateFlags(session); err != nil {
		return err
	}
	settings, err := f.flags.Load(f.env, session.Workspace)
	if err != nil {
		return err
	}
	// Any test reports in the folder stay: a build makes none to replace them.
	dir := settings.ReportDir
	if dir == "" {
		if dir, err = report.DefaultDir(f.env, session.Workspace, "bazel"); err != nil {
			return err
		}
	}
	cache, err := session.UseCache(settings.Cache)
	if err != nil {
		return err
	}
	outcome, err := session.Run()
	if err != nil {
		return err
	}
	cache.Finish(outcome, nil, dir)
	cache.PrintLine()
	return exitError{code: outcome.ExitCode}
}
