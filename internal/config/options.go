package config

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"gpushard/internal/base/environ"
)

// Group is a set of flags that a command can take.
type Group int

// The groups. Combine them with |.
const (
	DeviceFlags   Group = 1 << iota // --gpus, --arch, --simulate
	LeaseDirFlag                    // --lease-dir
	SlotFlags                       // --jobs-per-gpu, --max-jobs
	NeedFlags                       // --count, --memory, --exclusive, --locks, --no-widen
	NUMAFlag                        // --numa
	LimitFlags                      // --wait, --timeout
	HealthFlags                     // --retries, --health-check, --quarantine-for
	ReportDirFlag                   // --report-dir
	CacheFlag                       // --cache
	JITFlags                        // --jit-cache, --jit-cache-size
	CompileFlags                    // --compile-cache, --compile-cache-any-path
	LearnFlag                       // --no-learn
	TagFlag                         // --no-tag-conventions

	PoolFlags = DeviceFlags | LeaseDirFlag | SlotFlags
	// RunFlags is everything that a front end which runs tests takes.
	RunFlags = PoolFlags | NeedFlags | NUMAFlag | LimitFlags | HealthFlags | ReportDirFlag | CacheFlag | JITFlags | LearnFlag
)

// Limits on numbers, far above real use.
const (
	maxCount   = 1024
	maxJobs    = 1 << 20
	maxRetries = 100
)

// option is one setting. Its flag, variable and key in the file all go through set.
type option struct {
	name    string
	group   Group
	help    string
	perTest bool
	boolean bool
	// path marks a value that is relative to the settings file when it is written there.
	path bool
	set  func(*Settings, string) error
}

var options = sync.OnceValue(func() []option {
	return []option{
		{
			name: "gpus", group: DeviceFlags,
			help: "the pool: a `LIST` of indices, ranges, UUIDs or PCI addresses (default all that are visible)",
			set:  field(func(s *Settings) *string { return &s.GPUs }, parseText),
		},
		{
			name: "arch", group: DeviceFlags, perTest: true,
			help: "use only GPUs of the architecture `NAME`, such as gfx942 or sm_90",
			set:  field(func(s *Settings) *string { return &s.Arch }, parseText),
		},
		{
			name: "simulate", group: DeviceFlags,
			help: "use pretend GPUs given by a `SPEC` such as 4xgfx942",
			set:  field(func(s *Settings) *string { return &s.Simulate }, parseText),
		},
		{
			name: "lease-dir", group: LeaseDirFlag, path: true,
			help: "the `DIR` where processes meet (default /dev/shm/gpushard)",
			set:  field(func(s *Settings) *string { return &s.LeaseDir }, parsePath),
		},
		{
			name: "jobs-per-gpu", group: SlotFlags, perTest: true,
			help: "a test takes 1/`N` of a GPU (default CPUs per GPU, from 1 to 8)",
			set:  field(func(s *Settings) *int { return &s.JobsPerGPU }, wholeNumber(1, maxCount)),
		},
		{
			name: "max-jobs", group: SlotFlags,
			help: "run at most `N` tests at once over all GPUs",
			set:  field(func(s *Settings) *int { return &s.MaxJobs }, wholeNumber(1, maxJobs)),
		},
		{
			name: "count", group: NeedFlags, perTest: true,
			help: "give a test `N` GPUs, or all; 0 hides them, above 1 takes whole GPUs (default 1)",
			set:  field(func(s *Settings) *int { return &s.Count }, parseCount),
		},
		{
			name: "memory", group: NeedFlags, perTest: true,
			help: "the `SIZE` of GPU memory that a test needs, such as 20GiB (default its share)",
			set:  field(func(s *Settings) *uint64 { return &s.Memory }, parseSize),
		},
		{
			name: "exclusive", group: NeedFlags, perTest: true, boolean: true,
			help: "run nothing else on a test's GPUs",
			set:  field(func(s *Settings) *bool { return &s.Exclusive }, parseBool),
		},
		{
			name: "locks", group: NeedFlags, perTest: true,
			help: "never run at once with another test on this host that has one of the `NAMES`",
			set:  addLocks,
		},
		{
			name: "no-widen", group: NeedFlags, perTest: true, boolean: true,
			help: "do not rerun a test with the whole pool when its cases skip for want of GPUs or memory",
			set:  field(func(s *Settings) *bool { return &s.NoWiden }, parseBool),
		},
		{
			name: "no-learn", group: LearnFlag, boolean: true,
			help: "measure no test, and neither read nor write the history",
			set:  field(func(s *Settings) *bool { return &s.NoLearn }, parseBool),
		},
		{
			name: "no-tag-conventions", group: TagFlag, boolean: true,
			help: "give no meaning to Bazel tags such as multi_gpu and no_gpu",
			set:  field(func(s *Settings) *bool { return &s.NoTagConventions }, parseBool),
		},
		{
			name: "numa", group: NUMAFlag, perTest: true, boolean: true,
			help: "bind a test to its GPU's CPUs",
			set:  field(func(s *Settings) *bool { return &s.NUMA }, parseBool),
		},
		{
			name: "wait", group: LimitFlags, perTest: true,
			help: "give up after waiting this `DURATION` for a lease (default no limit)",
			set:  field(func(s *Settings) *time.Duration { return &s.Wait }, parseWait),
		},
		{
			name: "timeout", group: LimitFlags, perTest: true,
			help: "end a test after this `DURATION`, counted from its lease",
			set:  field(func(s *Settings) *time.Duration { return &s.Timeout }, ParseDuration),
		},
		{
			name: "retries", group: HealthFlags, perTest: true,
			help: "retry a test's own failure up to `N` times",
			set:  field(func(s *Settings) *int { return &s.Retries }, wholeNumber(0, maxRetries)),
		},
		{
			name: "health-check", group: HealthFlags,
			help: "a shell `COMMAND` to run on a GPU after a suspect failure; if it fails the GPU is quarantined",
			set:  field(func(s *Settings) *string { return &s.HealthCheck }, parseText),
		},
		{
			name: "quarantine-for", group: HealthFlags,
			help: "the `DURATION` for which a sick GPU stays out of service (default 1h)",
			set:  field(func(s *Settings) *time.Duration { return &s.QuarantineFor }, ParsePositiveDuration),
		},
		{
			name: "report-dir", group: ReportDirFlag, path: true,
			help: "the `DIR` where reports go",
			set:  field(func(s *Settings) *string { return &s.ReportDir }, parsePath),
		},
		{
			name: "cache", group: CacheFlag,
			help: "the `URL` or directory of the cache",
			set:  field(func(s *Settings) *string { return &s.Cache }, parseText),
		},
		{
			name: "compile-cache", group: CompileFlags,
			help: "the `LAUNCHER` that CMake builds get: auto, ccache, sccache or off (default auto)",
			set:  field(func(s *Settings) *string { return &s.CompileCache }, parseCompileCache),
		},
		{
			name: "compile-cache-any-path", group: CompileFlags, boolean: true,
			help: "share compiles among checkouts at different paths, which makes __FILE__ relative",
			set:  field(func(s *Settings) *bool { return &s.CompileCacheAnyPath }, parseBool),
		},
		{
			name: "jit-cache", group: JITFlags, boolean: true,
			help: "share the caches of JAX, Triton, Inductor and MIOpen among tests, and through the cache",
			set:  field(func(s *Settings) *bool { return &s.JITCache }, parseBool),
		},
		{
			name: "jit-cache-size", group: JITFlags,
			help: "the largest `SIZE` of each JIT cache (default 1GiB)",
			set:  field(func(s *Settings) *uint64 { return &s.JITCacheSize }, parseSize),
		},
	}
})

func field[T any](of func(*Settings) *T, parse func(string) (T, error)) func(*Settings, string) error {
	return func(s *Settings, text string) (err error) {
		*of(s), err = parse(text)
		return err
	}
}

func findOption(name string) (option, bool) {
	i := slices.IndexFunc(options(), func(o option) bool { return o.name == name })
	if i < 0 {
		return option{}, false
	}
	return options()[i], true
}

func (o option) variable() string     { return "GPUSHARD_" + o.upperName() }
func (o option) testVariable() string { return "GPUSHARD_TEST_" + o.upperName() }
func (o option) upperName() string    { return strings.ToUpper(strings.ReplaceAll(o.name, "-", "_")) }

// setFromVariable takes an empty variable as unset, since CI systems define them that way.
func (o option) setFromVariable(s *Settings, env environ.Env, variable string) error {
	if text := env.Get(variable); text != "" {
		if err := o.set(s, text); err != nil {
			return fmt.Errorf("%s: %w", variable, err)
		}
	}
	return nil
}
