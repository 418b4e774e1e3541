package bazel

import (
	"errors"
	"slices"
	"strings"

	"gpushard/internal/config"
	"gpushard/internal/engine/session"
	"gpushard/internal/format/bep"
)

// plannedTest is a test that the command's patterns name, with what it will get.
type plannedTest struct {
	target
	needs config.Needs
	why   []config.Declaration
	// filtered says that a --test_*_filters flag leaves it out.
	filtered bool
}

// plan finds the pool and each test's needs, failing now on what would fail every test.
func (c *Command) plan(s *session.Session) ([]plannedTest, error) {
	if jobs, _ := numberOption(c.Options, "local_test_jobs", 0); jobs > 0 && !s.Flags.Given("max-jobs") {
		s.Settings.MaxJobs = jobs
	}
	if err := s.OpenPool(); err != nil {
		return nil, err
	}
	poolSize := len(s.Runner.Pool().Devices)
	if poolSize > 0 && s.NoPool != nil {
		return nil, s.NoPool
	}
	// XLA's CPU job leaves out the tests tagged gpu, and many of the rest have no tag at all.
	if poolSize == 0 && !c.testsAreRemote() && !s.Settings.NoTagConventions && slices.Contains(strings.Split(c.Options.Value("test_tag_filters"), ","), "-gpu") {
		s.Settings.Count = 0
	}
	if err := c.prepareRepository(poolSize); err != nil {
		return nil, err
	}
	targets, err := c.findTests()
	if _, refused := errors.AsType[queryError](err); refused && !s.Flags.DryRun {
		c.queryFailure = err // the command's own error will say more, and if it has none, warnOfMissedTags does
	} else if err != nil {
		return nil, err
	}
	tests := make([]plannedTest, len(targets))
	for i, t := range targets {
		test := subject(s.Settings, t.label, t.tags, poolSize)
		test.Env = s.Env
		for _, entry := range t.env { // as in Bazel, the target's own beat --test_env
			name, value, _ := strings.Cut(entry, "=")
			test.Env = test.Env.With(name, value)
		}
		needs, why, err := s.Needs(test)
		if err != nil {
			return nil, err
		}
		for j := range why {
			if t.rule == gpuTestRule && t.env.Has(why[j].Source) {
				why[j].Source = "gpu_test"
			}
		}
		tests[i] = plannedTest{t, needs, slices.CompactFunc(why, func(a, b config.Declaration) bool { return a.Source == b.Source }), c.filtersOut(t)}
	}
	canRun := slices.ContainsFunc(tests, func(t plannedTest) bool { return !t.filtered && t.needs.Count == 0 })
	if poolSize == 0 && !canRun && s.Settings.Count != 0 && !c.testsAreRemote() && !s.Flags.DryRun {
		return nil, s.NoPool
	}
	return tests, nil
}

// warnOfMissedTags names a test that ran without what its tags ask for.
func (c *Command) warnOfMissedTags(settings config.Settings, tests []plannedTest, build *bep.Build) {
	found := map[string]bool{}
	for _, test := range tests {
		found[test.label] = true
	}
	for _, t := range build.Targets {
		if tags := decidingTags(settings, t.Tags); len(t.Results) > 0 && len(tags) > 0 && !found[plainLabel(t.Label)] {
			reason := "'bazel query' did not find it"
			if c.queryFailure != nil {
				reason = c.queryFailure.Error()
			}
			c.console.Warnf("%s ran without the settings for its tag %s, since %s; select it with match in a [[test]] rule", t.Label, tags[0], reason)
			return
		}
	}
}
