package bazel

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/engine/runner"
	"gpushard/internal/host/gpu"
)

// Admit is the wrapper's side of a run. It waits until it is this test's turn to ask for GPUs, and
// returns what to run it with. The Env of the result is the test's.
func (h *Handoff) Admit(label string, env environ.Env, flags *config.Flags, out *console.Console) (options runner.Options, err error) {
	env = h.Restore(env)
	options = runner.Options{Settings: h.Settings(), Env: env, Console: out}
	tags, poolSize := h.Rules.Tags[plainLabel(label)], 0
	if local := h.Local; local != nil {
		// The front end has read --test_env already, and its own flags beat that.
		options.Pool, options.RunID, options.LeaseToken = &local.Pool, local.RunID, local.LeaseToken
		tags, poolSize = local.Tags[plainLabel(label)], len(local.Pool.Devices)
	} else if options.Settings, err = flags.LoadOver(options.Settings, env); err != nil {
		return options, err
	}
	settings := &options.Settings
	test := subject(*settings, label, tags, poolSize)
	test.Env = env
	needs, _, err := settings.Explain(test)
	if err != nil {
		return options, err
	}
	if needs.Count == config.CountAll && h.Rules.PoolSize == 0 && env.Has(needsPrefix+"COUNT") && (poolSize == 0 || env.Get(PoolSizeVariable) != strconv.Itoa(poolSize)) {
		out.Warnf("this test takes all GPUs, but their number is not in its cache key; give it env_inherit = [%q], or ask for them in a [[test]] rule", PoolSizeVariable)
	}
	if local, name := h.Local, shardName(plainLabel(label), env); local != nil {
		needs.Learned, options.MeasureOne = local.Learned[name], local.Measure
		if needs.Count > 0 && !needs.NoWiden && slices.Contains(local.WholePool, name) {
			needs.Count = config.CountAll
		}
	}
	if limit := h.realTimeout(env); limit > 0 {
		needs.Timeout = min(cmp.Or(needs.Timeout, limit), limit)
	}
	settings.Needs, settings.Tests, settings.Workarounds = needs, nil, workaroundsFor(*settings, label, tags)

	if needs.Count != 0 {
		if options.Pool, err = h.poolFor(*settings, env); err != nil {
			return options, err
		}
	}
	if h.Local != nil && h.Local.CPUTests > 0 {
		count := needs.Count
		if needs.Learned.Spare && count == 1 {
			count = 0
		}
		if err := (gate{filepath.Join(h.localDir, gateFolder), h.Local.CPUTests}).enter(count); err != nil {
			out.Warnf("starting out of turn: %v", err)
		}
	}
	return options, nil
}

// poolFor returns the front end's pool or, without one, this host's, if it suits the test's cache key.
func (h *Handoff) poolFor(settings config.Settings, env environ.Env) (*gpu.Pool, error) {
	if h.Local != nil {
		return &h.Local.Pool, h.CheckPool(h.Local.Pool, env)
	}
	host, err := gpu.Discover(env, settings.Simulate)
	if err != nil {
		return nil, err
	}
	pool, err := gpu.SelectPool(host, env, settings.GPUs, settings.Arch)
	if err != nil {
		return nil, err
	}
	return &pool, h.CheckPool(pool, env)
}

// shardName returns a test's name in reports and in the history, for a test that is run once.
func shardName(label string, env environ.Env) string {
	index, _ := strconv.Atoi(env.Get("TEST_SHARD_INDEX"))
	if shards, _ := strconv.Atoi(env.Get("TEST_TOTAL_SHARDS")); shards > 1 {
		return fmt.Sprintf("%s (shard %d of %d)", label, index+1, shards)
	}
	return label
}

// Adjust hides the wrapper's arrangements from an attempt: the test sees its real timeout, and its
// lease's masks whatever the user's own wrapper sets.
func (h *Handoff) Adjust(attempt runner.Attempt) runner.Attempt {
	if limit := h.realTimeout(attempt.Env); limit > 0 {
		attempt.Env = attempt.Env.With("TEST_TIMEOUT", strconv.Itoa(int(limit.Seconds())))
	}
	if words := h.Keyed.WrapperWords; words > 0 && words < len(attempt.Args) && needsPin(attempt.Args[:words]) {
		attempt.Args = withPin(attempt.Args, words, attempt.Env)
	}
	return attempt
}
