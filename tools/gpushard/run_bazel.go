package main

import (
	"os"
	"strconv"

	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/frontend/bazel"
	"gpushard/internal/frontend/command"
	"gpushard/internal/host/gpu"
)

// runnerOptions returns what the wrapper runs a test with: what the Bazel front end handed it, if anything.
func (a *app) runnerOptions(test *command.Test, flags *config.Flags) (options runner.Options, err error) {
	if test.UnderBazel && a.env.Has("TEST_SRCDIR") {
		handoff, err := bazel.FindHandoff(os.Args[0])
		if err != nil {
			return options, err
		}
		if handoff != nil {
			return a.handedOptions(test, flags, handoff)
		}
		a.console.Printf("note: the hardware is not in this test's cache key, so its result may be served for other GPUs; 'gpushard bazel' puts it there")
	}
	settings, err := flags.Load(a.env, ".")
	return runner.Options{Settings: settings, Env: a.env, Console: a.console}, err
}

func (a *app) handedOptions(test *command.Test, flags *config.Flags, handoff *bazel.Handoff) (options runner.Options, err error) {
	test.Env = handoff.Restore(test.Env)
	options = runner.Options{Settings: handoff.Settings(), Env: test.Env, Console: a.console}
	if local := handoff.Local; local != nil {
		// The front end has read --test_env already, and its own flags beat that.
		options.Pool, options.RunID, options.LeaseToken = &local.Pool, local.RunID, local.LeaseToken
	} else if options.Settings, err = flags.LoadOver(options.Settings, test.Env); err != nil {
		return options, err
	}
	needs, err := options.Settings.NeedsFor(test.Name, test.Env)
	if err != nil || needs.Count == 0 {
		return options, err
	}
	if options.Pool == nil {
		host, err := gpu.Discover(test.Env, options.Settings.Simulate)
		if err != nil {
			return options, err
		}
		pool, err := gpu.SelectPool(host, test.Env, options.Settings.GPUs, needs.Arch)
		if err != nil {
			return options, err
		}
		options.Pool = &pool
	}
	if needs.Count == config.CountAll && handoff.Keyed.PoolSize == 0 && test.Env.Get(bazel.PoolSizeVariable) != strconv.Itoa(len(options.Pool.Devices)) {
		a.console.Warnf("this test takes all GPUs, but their number is not in its cache key; give it env_inherit = [%q], or ask for them in a [[test]] rule", bazel.PoolSizeVariable)
	}
	return options, handoff.CheckPool(*options.Pool, test.Env)
}
