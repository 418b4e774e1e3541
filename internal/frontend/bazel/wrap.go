package bazel

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"gpushard/internal/config"
	"gpushard/internal/engine/session"
	"gpushard/internal/format/bazelrc"
)

// wrap adds the flags that put each test under the wrapper, and writes what those flags refer to.
func (c *Command) wrap(s *session.Session, tests []plannedTest) error {
	users, err := chainUsersWrapper(c.Options)
	if err == nil {
		users, err = c.replaceRunner(users, s.Settings.File)
	}
	if err != nil {
		return err
	}
	if users.note != "" {
		c.console.Printf("%s", users.note)
	}
	if warning := s.Runner.Pool().UnkeyedROCm(); warning != "" {
		c.console.Warnf("%s", warning)
	}
	repo := c.state.repository()
	repo.chain = users
	if c.handoff, err = c.handoffFor(s, tests); err != nil {
		return err
	}
	c.handoff.Keyed.WrapperWords = len(users.words)
	if c.fragment {
		repo.liveSettings, err = filepath.Abs(cmp.Or(s.Settings.File, filepath.Join(c.Workspace, config.FileName)))
		if err != nil {
			return err
		}
		c.handoff.Keyed.SettingsDigest = fileDigest(repo.liveSettings)
	}
	scheduling, err := c.schedule(s, tests, len(users.words) > 0)
	if err != nil {
		return err
	}
	shared := []string{c.handoff.Local.LeaseDir}
	if s.JIT != nil && !c.fragment {
		shared, c.handoff.Local.JITRun = append(shared, s.JIT.Root), s.JIT.Dir
	}
	injection, wrapper := repo.injection(c.Version, c.Options)
	if wrapper += " run"; c.saltsKeys() {
		wrapper += fmt.Sprintf(" --%s=%.16s", RulesFlag, digestOf(c.handoff.Rules))
	}
	c.Flags = slices.Concat(c.Flags, []string{injection, users.runUnder(wrapper)}, watchFlags(c.Options), scheduling, c.sandboxFlags(repo.dir, shared))
	if flag := timeoutFlag(c.Line.Command, c.Options); flag != "" && !c.testsAreRemote() { // executors refuse long timeouts
		c.Flags = append(c.Flags, flag)
	}
	if c.saltsKeys() {
		flag, err := c.saltFlag(tests)
		if err != nil {
			return err
		}
		c.Flags = append(c.Flags, flag)
	}
	if err := c.copyProgram(); err != nil {
		return err
	}
	return repo.write(c.handoff)
}

// prepareProgram copies and digests this program while Bazel loads the tests, so that wrap need not wait for either.
func (c *Command) prepareProgram() (wait func()) {
	var work sync.WaitGroup
	work.Go(func() {
		_ = c.copyProgram() // wrap reports the error
		programIdentity()
	})
	return work.Wait
}

func (c *Command) handoffFor(s *session.Session, tests []plannedTest) (handoff Handoff, err error) {
	settings, pool := s.Settings, s.Runner.Pool()
	settings.JobsPerGPU = s.Runner.JobsPerGPU()
	handoff = newHandoff(settings, s.Env, pool)
	local := handoff.Local
	local.RunID, local.Tags = s.RunID, map[string][]string{}
	if len(pool.Devices) > 0 {
		if local.LeaseToken, err = s.Runner.Leases().Token(); err != nil {
			return handoff, err
		}
	}
	if resolved, err := filepath.EvalSymlinks(local.LeaseDir); err == nil {
		local.LeaseDir = resolved // the sandbox is given the folder, not the way to it
	}
	for _, test := range tests {
		if tags := decidingTags(settings, test.tags); len(tags) > 0 {
			local.Tags[test.label] = tags
		}
	}
	local.learn(s, tests)
	if handoff.Keyed.Remote = c.testsAreRemote(); !c.testsSeeThisHost() {
		handoff.Rules.Tags = local.Tags
	}
	if handoff.Keyed.Salted = c.saltsKeys(); handoff.Keyed.Salted {
		handoff.Rules.PoolSize = len(pool.Devices) // so that Bazel looks each test up again, under its salt
	}
	return handoff, nil
}

// testsAreRemote reports whether the options send tests to a remote executor.
func (c *Command) testsAreRemote() bool {
	return c.Options.Value("remote_executor") != "" && slices.Contains([]string{"", "remote", "dynamic"}, c.testStrategy())
}

// testsSeeThisHost reports whether a wrapper can read files that are not declared inputs of its test.
func (c *Command) testsSeeThisHost() bool { return !c.testsAreRemote() && c.testStrategy() != "docker" }

// testStrategy returns the way of running tests that the options prefer, or "" for Bazel's own choice.
func (c *Command) testStrategy() string {
	strategies := c.Options.Value("spawn_strategy")
	for _, value := range c.Options.Values("strategy") {
		if list, ok := strings.CutPrefix(value, "TestRunner="); ok {
			strategies = list
		}
	}
	first, _, _ := strings.Cut(strategies, ",")
	return first
}

// rcText returns the flags as the lines of an rc file. Coverage inherits them from test.
func (c *Command) rcText() string {
	var b strings.Builder
	b.WriteString("# Made by 'gpushard bazelrc' for this host and user. Import it last, and do not commit it.\n")
	b.WriteString("# Make it again after a change of GPUs, driver, settings, test tags or gpushard.\n")
	for _, flag := range c.allFlags() {
		fmt.Fprintf(&b, "test %s\n", bazelrc.Quote(flag))
	}
	if flag := timeoutFlag("coverage", c.Options); slices.Contains(c.Flags, timeoutFlag(c.Line.Command, c.Options)) {
		fmt.Fprintf(&b, "coverage %s\n", flag)
	}
	return b.String()
}
