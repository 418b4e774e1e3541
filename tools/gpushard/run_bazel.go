package main

import (
	"gpushard/internal/config"
	"gpushard/internal/runner"
	"gpushard/internal/wrapper"
)

// runnerOptions returns what the wrapper runs a test with.
func (a *app) runnerOptions(_ *wrapper.Test, flags *config.Flags) (runner.Options, error) {
	settings, err := flags.Load(a.env, ".")
	return runner.Options{Settings: settings, Env: a.env, Console: a.console}, err
}
