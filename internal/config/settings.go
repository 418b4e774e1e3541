// Package config gathers settings from flags, variables and gpushard.toml, and says what each test needs.
package config

import "time"

// CountAll as a count means every GPU of the pool.
const CountAll = -1

// Needs are the settings that a test can have for itself.
type Needs struct {
	// Count is a number of GPUs, or CountAll.
	Count int `json:"count"`
	// Memory is in bytes on each GPU. 0 means the test's share.
	Memory    uint64 `json:"memory,omitempty"`
	Exclusive bool   `json:"exclusive,omitempty"`
	Arch      string `json:"arch,omitempty"`
	// JobsPerGPU is 0 when it is left to the number of CPUs.
	JobsPerGPU int  `json:"jobs_per_gpu,omitempty"`
	NUMA       bool `json:"numa,omitempty"`
	// NoWiden lets a pass stand although cases skipped for want of the rest of the pool.
	NoWiden bool `json:"no_widen,omitempty"`
	// Locks names what no other test of the host may hold meanwhile, sorted and joined by commas.
	Locks string `json:"locks,omitempty"`
	// Wait and Timeout are 0 for no limit.
	Wait    time.Duration `json:"wait,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	Retries int           `json:"retries,omitempty"`

	Learned Learned `json:"-"`
}

// Settings is everything that flags, variables and the settings file decide.
type Settings struct {
	// Needs are those of a test that states none of its own.
	Needs
	// File is the settings file that was read, if any.
	File string `json:"file,omitempty"`
	// Spelling is that of the tool that is running, for messages that name a flag.
	Spelling Spelling `json:"-"`

	GPUs string `json:"gpus,omitempty"`
	// GPULimit keeps only the first GPUs of the pool, as TF_GPU_COUNT asks. 0 keeps all.
	GPULimit  int    `json:"gpu_limit,omitempty"`
	MaxJobs   int    `json:"max_jobs,omitempty"`
	LeaseDir  string `json:"lease_dir,omitempty"`
	ReportDir string `json:"report_dir,omitempty"`
	Simulate  string `json:"simulate,omitempty"`
	Cache     string `json:"cache,omitempty"`
	// JITCache and JITCacheSize change no result, so they stay out of the JSON that keys Bazel's tests.
	JITCache     bool   `json:"-"`
	JITCacheSize uint64 `json:"-"`

	// CompileCache is "ccache", "sccache", CompileCacheOff, or empty for whichever is installed. Bazel uses neither setting.
	CompileCache        string `json:"-"`
	CompileCacheAnyPath bool   `json:"-"`

	// NoLearn changes no result either.
	NoLearn bool `json:"-"`

	NoTagConventions bool `json:"no_tag_conventions,omitempty"`

	HealthCheck   string        `json:"health_check,omitempty"`
	QuarantineFor time.Duration `json:"quarantine_for,omitempty"`

	Tests       []TestRule   `json:"tests,omitempty"`
	Workarounds []Workaround `json:"workarounds,omitempty"`
	Patterns    []Pattern    `json:"patterns,omitempty"`
	// Trial is set while `workarounds verify` drives the run. It belongs in a test's cache key.
	Trial Trial `json:"trial,omitzero"`
}

// Defaults returns the settings of a user who has chosen nothing.
func Defaults() Settings {
	return Settings{Needs: Needs{Count: 1}, LeaseDir: "/dev/shm/gpushard", QuarantineFor: time.Hour}
}
