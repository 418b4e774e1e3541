package bazel

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"gpushard/internal/base/environ"
	"gpushard/internal/base/version"
	"gpushard/internal/cache/jit"
	"gpushard/internal/config"
	"gpushard/internal/host/gpu"
)

const (
	handoffVersion = 1
	keyedFile      = "gpushard-keyed.json"
	rulesFile      = "gpushard-rules.json"
	localFile      = "gpushard-local.json"
	// liveSettingsFile is a declared link to the user's settings file, under an rc fragment only.
	liveSettingsFile = "gpushard-settings.toml"
	// hermeticMount is where the repository shows in a hermetic sandbox, whose inputs are copies that lead nowhere.
	// Bazel mounts only on a path that the host has. This one is on every host, is root's, and is of no use to a test.
	// launch.sh names it too.
	hermeticMount = "/media"

	// PoolSizeVariable holds the pool's size in Bazel's environment. A test that asks for all GPUs
	// inherits it, which puts the size in that test's key and no other's.
	PoolSizeVariable = "GPUSHARD_POOL_SIZE"
)

// Keyed is what can change a test's result. It is a declared input of every test.
type Keyed struct {
	FormatVersion int       `json:"format_version"`
	Class         gpu.Class `json:"class"`
	// Program says which gpushard this is: its commit and architecture, or else its digest.
	Program string `json:"program"`
	// Salted says that Rules is no declared input, since each test's key has its part as a salt.
	Salted bool `json:"salted,omitempty"`
	// WrapperWords is how many words of the command are the user's own --run_under.
	WrapperWords int `json:"wrapper_words,omitempty"`
	// Remote says that tests may run on remote workers, whose platform, not Class, names their hardware.
	Remote bool `json:"remote,omitempty"`
	// Settings lacks what Rules and Local hold. A setting that is added later is keyed until it is moved there.
	Settings config.Settings `json:"settings"`
	// SettingsDigest is that of the settings file from which an rc fragment was made.
	SettingsDigest string `json:"settings_digest,omitempty"`
}

// Rules is what differs between tests. It is a declared input of every test too, unless Keyed.Salted.
type Rules struct {
	FormatVersion int                 `json:"format_version"`
	Tests         []config.TestRule   `json:"tests,omitempty"`
	Workarounds   []config.Workaround `json:"workarounds,omitempty"`
	// PoolSize is set when it is in the key of each test that takes all GPUs.
	PoolSize int `json:"pool_size,omitempty"`
	// Tags is Local's, for remote workers.
	Tags map[string][]string `json:"tags,omitempty"`
}

// Local is what differs between equal hosts. Bazel does not know of its file.
type Local struct {
	FormatVersion int      `json:"format_version"`
	Pool          gpu.Pool `json:"pool"`
	RunID         string   `json:"run_id"`
	LeaseDir      string   `json:"lease_dir"`
	LeaseToken    string   `json:"lease_token"`
	// OuterLease is the lease that the front end itself runs in.
	OuterLease    string        `json:"outer_lease,omitempty"`
	JobsPerGPU    int           `json:"jobs_per_gpu"`
	MaxJobs       int           `json:"max_jobs,omitempty"`
	Wait          time.Duration `json:"wait,omitempty"`
	HealthCheck   string        `json:"health_check,omitempty"`
	QuarantineFor time.Duration `json:"quarantine_for"`
	// JITRun is the folder of the run that shares the caches of JIT compilers.
	JITRun string `json:"jit_run,omitempty"`
	// Tags holds, by label, the tags that decide what a test gets.
	Tags map[string][]string `json:"tags,omitempty"`
	// WholePool names the tests that have needed the whole pool before.
	WholePool []string `json:"whole_pool,omitempty"`
	// Measure asks each wrapper to measure its test, and Learned holds, by name, what earlier runs measured.
	Measure bool                      `json:"measure,omitempty"`
	Learned map[string]config.Learned `json:"learned,omitempty"`
	// CPUTests is set when the wrappers queue at a gate, and is how many tests with no GPU it lets run.
	CPUTests int `json:"cpu_tests,omitempty"`
}

// Handoff is what the front end tells each test's wrapper.
type Handoff struct {
	Keyed Keyed
	Rules Rules
	// Local is nil where the file is out of reach, as on a remote worker.
	Local    *Local
	localDir string
}

// newHandoff divides settings between the files. env is the one that the pool was chosen in.
func newHandoff(settings config.Settings, env environ.Env, pool gpu.Pool) Handoff {
	local := Local{
		FormatVersion: handoffVersion,
		Pool:          pool,
		LeaseDir:      settings.LeaseDir,
		OuterLease:    env.Get(config.LeaseVariable),
		JobsPerGPU:    settings.JobsPerGPU,
		MaxJobs:       settings.MaxJobs,
		Wait:          settings.Wait,
		HealthCheck:   settings.HealthCheck,
		QuarantineFor: settings.QuarantineFor,
	}
	s := settings
	s.LeaseDir, s.JobsPerGPU, s.MaxJobs, s.Wait, s.HealthCheck, s.QuarantineFor = "", 0, 0, 0, "", 0
	s.File, s.ReportDir, s.Cache = "", "", ""
	s.GPUs, s.GPULimit = "", 0
	if len(pool.Devices) > 0 {
		s.Arch, s.Simulate = "", "" // the class says both, however they were asked for
	}
	rules := Rules{FormatVersion: handoffVersion, Tests: slices.Clone(s.Tests), Workarounds: slices.Clone(s.Workarounds)}
	for i := range rules.Tests {
		rules.Tests[i].Line = 0 // or a new comment in the settings would change the file
	}
	for i := range rules.Workarounds {
		rules.Workarounds[i].Line = 0
	}
	if s.Tests, s.Workarounds = nil, nil; asksForAll(settings, env) {
		rules.PoolSize = len(pool.Devices)
	}
	keyed := Keyed{FormatVersion: handoffVersion, Class: pool.Class(env), Program: programIdentity(), Settings: s}
	return Handoff{Keyed: keyed, Rules: rules, Local: &local}
}

var programIdentity = sync.OnceValue(func() string {
	if commit := version.Commit(); commit != "" {
		return commit + " " + runtime.GOARCH
	}
	return fileDigest(ownProgram)
})

func asksForAll(settings config.Settings, env environ.Env) bool {
	isAll := func(count string) bool { return strings.EqualFold(strings.TrimSpace(count), "all") }
	return settings.Count == config.CountAll || isAll(env.Get("GPUSHARD_TEST_COUNT")) ||
		slices.ContainsFunc(settings.Tests, func(rule config.TestRule) bool { return isAll(rule.Set["count"]) })
}

// Settings puts the parts together again. Without the local one, the defaults stand in.
func (h *Handoff) Settings() config.Settings {
	s, l := h.Keyed.Settings, h.Local
	if h.Rules.FormatVersion != 0 { // an earlier release kept them in the keyed file
		s.Tests, s.Workarounds = h.Rules.Tests, h.Rules.Workarounds
	}
	if l == nil {
		defaults := config.Defaults()
		s.LeaseDir, s.QuarantineFor = defaults.LeaseDir, defaults.QuarantineFor
		return s
	}
	s.LeaseDir, s.JobsPerGPU, s.MaxJobs, s.Wait = l.LeaseDir, l.JobsPerGPU, l.MaxJobs, l.Wait
	s.HealthCheck, s.QuarantineFor, s.Simulate = l.HealthCheck, l.QuarantineFor, l.Pool.Host.Simulated
	return s
}

// Restore returns a test's environment with the variables that Bazel dropped and the run depends on.
func (h *Handoff) Restore(env environ.Env) environ.Env {
	if h.Local == nil && h.Keyed.Remote {
		return env
	}
	for entry := range strings.FieldsSeq(h.Keyed.Class.Override) {
		if name, value, _ := strings.Cut(entry, "="); !env.Has(name) {
			env = env.With(name, value)
		}
	}
	if h.Local != nil && h.Local.OuterLease != "" {
		env = env.With(config.LeaseVariable, h.Local.OuterLease)
	}
	if h.Local != nil && h.Local.JITRun != "" {
		if run, err := jit.Join(h.Local.JITRun); err == nil { // out of its reach, a test compiles for itself
			env = run.Apply(env)
		}
	}
	return env
}

// CheckPool refuses hardware other than what the test's result will be cached for.
func (h *Handoff) CheckPool(pool gpu.Pool, env environ.Env) error {
	if h.Local == nil && h.Keyed.Remote {
		return nil
	}
	want, got := h.Keyed.Class, pool.Class(env)
	got.Override = want.Override // a target's own is in its key already
	if got != want {
		return fmt.Errorf("this test's result would be cached for %s, but it is on %s; run Bazel through gpushard on the host that runs the tests", want, got)
	}
	if size := h.Rules.PoolSize; size != 0 && size != len(pool.Devices) {
		return fmt.Errorf("this test's result would be cached for a pool of %d, but it found %d GPUs; run Bazel through gpushard on the host that runs the tests", size, len(pool.Devices))
	}
	return pool.Verify()
}
