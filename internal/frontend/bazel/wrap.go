package bazel

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/host/gpu"
)

// Plan is how a run's tests are to use the host.
type Plan struct {
	// Settings has JobsPerGPU decided.
	Settings config.Settings
	// Env is the environment that the settings and the pool came from.
	Env environ.Env
	// Pool is empty on a host with no GPU, which will do for remote execution and for tests that need none.
	Pool              gpu.Pool
	RunID, LeaseToken string
	// Quarantined counts the pool's GPUs that are out of service as the run starts.
	Quarantined int
}

// Wrap adds the flags that put each test under the wrapper, and writes what those flags refer to.
func (s *Session) Wrap(plan Plan) error {
	users, err := chainUsersWrapper(s.Options)
	if err != nil {
		return err
	}
	repo := repository{dir: s.state.repositoryDir()}
	injection, wrapper := repo.injection(s.Version, s.Options)
	// Queries are given the repository too, so that Bazel keeps what it has loaded. It must exist by then.
	if err := os.MkdirAll(repo.dir, 0o755); err != nil {
		return err
	}
	if users, err = s.replaceRunner(users, plan.Settings.File, injection); err != nil {
		return err
	}
	if users.note != "" {
		s.console.Printf("%s", users.note)
	}
	repo.chainedLabel = users.label

	handoff := newHandoff(plan.Settings, plan.Env, plan.Pool)
	handoff.Keyed.Remote = s.TestsAreRemote()
	local := handoff.Local
	local.RunID, local.LeaseToken = plan.RunID, plan.LeaseToken
	if resolved, err := filepath.EvalSymlinks(local.LeaseDir); err == nil {
		local.LeaseDir = resolved // the sandbox is given the folder, not the way to it
	}
	if s.fragment {
		repo.liveSettings, err = filepath.Abs(cmp.Or(plan.Settings.File, filepath.Join(s.Workspace, config.FileName)))
		if err != nil {
			return err
		}
		handoff.Keyed.SettingsDigest = fileDigest(repo.liveSettings)
	}
	// The query is given the same variable as the run, so that Bazel keeps what it has loaded.
	s.program.Env = s.program.Env.With(PoolSizeVariable, strconv.Itoa(len(plan.Pool.Devices)))
	if err := s.resolveTags(&handoff.Keyed.Settings, injection); err != nil {
		return err
	}
	if err := repo.write(handoff); err != nil {
		return err
	}
	s.handoff = handoff

	needs, err := config.Settings{Needs: plan.Settings.Needs}.NeedsFor("", plan.Env)
	if err != nil {
		return err
	}
	s.capacity = newCapacity(plan.Pool.Devices, needs, plan.Settings.MaxJobs)
	// A fragment outlives a quarantine. With no GPU left, every test should start and fail at once.
	if !s.fragment && plan.Quarantined < s.capacity.gpus {
		s.capacity.gpus -= plan.Quarantined
	}
	scheduling, warnings := s.capacity.flags(s.Version, s.Options)
	for _, warning := range warnings {
		s.console.Warnf("%s", warning)
	}
	scheduling = append(scheduling, poolDefines(s.Version, plan.Pool.Devices, needs)...)
	s.Flags = slices.Concat(s.Flags, []string{injection, users.runUnder(wrapper)}, watchFlags(s.Options), scheduling, s.sandboxFlags(repo.dir, local.LeaseDir))
	return nil
}

// TestsAreRemote reports whether the options send tests to a remote executor.
func (s *Session) TestsAreRemote() bool {
	if s.Options.Value("remote_executor") == "" {
		return false
	}
	strategies := s.Options.Value("spawn_strategy")
	for _, value := range s.Options.Values("strategy") {
		if list, ok := strings.CutPrefix(value, "TestRunner="); ok {
			strategies = list
		}
	}
	first, _, _ := strings.Cut(strategies, ",")
	return first == "" || first == "remote" || first == "dynamic"
}

// Fragment returns the flags as the lines of an rc file. Coverage inherits them from test.
func (s *Session) Fragment() string {
	var b strings.Builder
	b.WriteString("# Made by 'gpushard bazelrc' for this host and user. Import it last, and do not commit it.\n")
	b.WriteString("# Make it again after a change of GPUs, driver, settings, test tags or gpushard.\n")
	for _, flag := range s.AllFlags() {
		fmt.Fprintf(&b, "test %s\n", bazelrc.Quote(flag))
	}
	return b.String()
}
