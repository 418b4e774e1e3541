package result

// Usage is what an attempt's processes used. What could not be measured is nil. The peaks are the
// highest of the samples, so they can miss a spike of under a tenth of a second.
type Usage struct {
	// UsedGPU is false only when no GPU can have been opened, even between two samples.
	UsedGPU *bool `json:"used_gpu,omitempty"`
	// GPUs counts the devices on which the processes had memory.
	GPUs *int `json:"gpus,omitempty"`
	// PeakGPUMemory is in bytes on the fullest device, the runtime's own context included.
	PeakGPUMemory *uint64 `json:"peak_gpu_memory_bytes,omitempty"`
	// PeakHostMemory is the resident bytes of all the processes.
	PeakHostMemory *uint64 `json:"peak_host_memory_bytes,omitempty"`
	// Worker says that the figures are those of a process which runs one test after another.
	// Inherited is the GPU memory that it held when it was last measured, before this test.
	Worker    bool   `json:"worker,omitempty"`
	Inherited uint64 `json:"inherited_gpu_memory_bytes,omitempty"`
}

// UsedGPU reports true if any attempt had a GPU open, false if none can have, and otherwise nil.
func (t Test) UsedGPU() (used *bool) {
	proven := true
	for _, attempt := range t.Attempts {
		if used = attempt.Usage.UsedGPU; used != nil && *used {
			return used
		}
		proven = proven && used != nil
	}
	if !proven {
		return nil
	}
	return used
}

// OffGPU reports whether the attempt ran outside the slots, and was not seen to use its GPU.
func (a Attempt) OffGPU() bool { return a.Spare && (a.Usage.UsedGPU == nil || !*a.Usage.UsedGPU) }

// Novelty is what earlier runs say of a test that has failed.
type Novelty string

// The marks of a failure.
const (
	NewFailure   Novelty = "new"   // it did not fail in its last run
	KnownFailure Novelty = "known" // it did
	FlakyFailure Novelty = "flaky" // it has lately passed on a retry, or failed and recovered twice
)
