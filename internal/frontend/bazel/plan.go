package bazel

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strconv"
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
	// late says that its tags were learned only after it ran.
	late bool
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
	// The query must see what the command will, or Bazel would not keep what it has loaded.
	c.program.Env = c.program.Env.With(PoolSizeVariable, strconv.Itoa(poolSize))
	if err := os.MkdirAll(c.state.repository().dir, 0o755); err != nil {
		return nil, err
	}
	targets, err := c.findTests()
	if _, refused := errors.AsType[queryError](err); refused && !s.Flags.DryRun {
		c.queryFailure = err // the command's own error will say more, and if it has none, planLate does
	} else if err != nil {
		return nil, err
	}
	tests := make([]plannedTest, len(targets))
	for i, t := range targets {
		if tests[i], err = c.planTest(s, t); err != nil {
			return nil, err
		}
	}
	canRun := slices.ContainsFunc(tests, func(t plannedTest) bool { return !t.filtered && t.needs.Count == 0 })
	if poolSize == 0 && !canRun && s.Settings.Count != 0 && !c.testsAreRemote() && !s.Flags.DryRun {
		return nil, cmp.Or(c.queryFailure, s.NoPool) // the tests that the query missed may need no GPU
	}
	return tests, nil
}

func (c *Command) planTest(s *session.Session, t target) (plannedTest, error) {
	test := subject(s.Settings, t.label, t.tags, len(s.Runner.Pool().Devices))
	test.Env = slices.Concat(s.Env, t.env) // as in Bazel, the target's own beat --test_env
	needs, why, err := s.Needs(test)
	for j := range why {
		if t.rule == gpuTestRule && t.env.Has(why[j].Source) {
			why[j].Source = "gpu_test"
		}
	}
	why = slices.CompactFunc(why, func(a, b config.Declaration) bool { return a.Source == b.Source })
	return plannedTest{target: t, needs: needs, why: why, filtered: c.filtersOut(t)}, err
}

// planLate plans the tests that ran although the query missed them, by the tags in the build's
// events, and hands those tags to the wrapper so that recheck can run the tests properly.
func (c *Command) planLate(s *session.Session, tests []plannedTest, build *bep.Build) (late []plannedTest, err error) {
	if build == nil {
		return nil, nil
	}
	found := map[string]bool{}
	for _, test := range tests {
		found[test.label] = true
	}
	for _, t := range build.Targets {
		label, tags := plainLabel(t.Label), decidingTags(s.Settings, t.Tags)
		if len(t.Results) == 0 || len(tags) == 0 || found[label] {
			continue
		}
		test, err := c.planTest(s, target{label: label, tags: tags})
		if err != nil {
			return nil, err
		}
		test.late, c.handoff.Local.Tags[label] = true, tags
		late = append(late, test)
	}
	if len(late) == 0 {
		return nil, nil
	}
	c.console.Warnf("%s ran without the settings for its tag %s, since %v; select it with match in a [[test]] rule",
		late[0].label, late[0].tags[0], cmp.Or(c.queryFailure, errors.New("'bazel query' did not find it")))
	return late, c.state.repository().writeLocal(c.handoff.Local)
}
