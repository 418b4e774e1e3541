package config

// Learned is what earlier runs suggest for a test, where no setting says otherwise. It only decides
// when the test starts and beside what, so it is in no cache key.
type Learned struct {
	// Spare runs a test that has never used a GPU outside the slots.
	Spare bool `json:"spare,omitempty"`
	// Unproven marks a test that would be Spare if it were known to use no GPU.
	Unproven bool `json:"-"`
	// Memory and JobsPerGPU take the place of the defaults, unless they are 0.
	Memory     uint64 `json:"memory,omitempty"`
	JobsPerGPU int    `json:"jobs_per_gpu,omitempty"`
	// The run's tests that are under way have at most HostLimit of HostMemory among them.
	HostMemory uint64 `json:"host_memory,omitempty"`
	HostLimit  uint64 `json:"host_limit,omitempty"`
}

// Proven reports whether it is known if the test uses a GPU.
func (l Learned) Proven() bool { return !l.Unproven && (l.Spare || l.Memory > 0) }
