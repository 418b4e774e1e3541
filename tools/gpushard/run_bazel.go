package main

import (
	"os"

	"github.com/spf13/pflag"

	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/frontend/bazel"
	"gpushard/internal/frontend/command"
)

// addBazelFlags accepts what the Bazel front end puts in --run_under for Bazel's eyes alone.
func addBazelFlags(set *pflag.FlagSet) {
	set.String(bazel.RulesFlag, "", "")
	set.Lookup(bazel.RulesFlag).Hidden = true
}

// runnerOptions returns what the wrapper runs a test with: what the Bazel front end handed it, if anything.
func (a *app) runnerOptions(test *command.Test, flags *config.Flags) (options runner.Options, err error) {
	if test.UnderBazel && a.env.Has("TEST_SRCDIR") {
		handoff, err := bazel.FindHandoff(os.Args[0])
		if err != nil {
			return options, err
		}
		if handoff != nil {
			options, err = handoff.Admit(test.Name, test.Env, flags, a.console)
			test.Env, test.Adjust = options.Env, handoff.Adjust
			return options, err
		}
		a.console.Printf("note: the hardware is not in this test's cache key, so its result may be served for other GPUs; 'gpushard bazel' puts it there")
	}
	settings, err := flags.Load(a.env, ".")
	return runner.Options{Settings: settings, Env: a.env, Console: a.console}, err
}
