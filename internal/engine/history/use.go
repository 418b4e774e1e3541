package history

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"gpushard/internal/host/gpu"
	"gpushard/internal/result"
)

const (
	// memoryOfNeed is how long a need is remembered that later runs do not show. A test that always
	// gets the whole pool cannot show that it has stopped needing it.
	memoryOfNeed = 30 * 24 * time.Hour
	maxClasses   = 8
	// ownGrowth is how far a worker's GPU memory must rise during a test for the rise to be that test's.
	ownGrowth = 256 << 20
)

// Use is what a test used on one class of hardware. A figure or date of 0 is unknown.
type Use struct {
	Class    string `json:"class"`
	Measured int64  `json:"measured"`
	// OnGPU is when it last had a GPU open, and OffGPU when it last provably had none.
	OnGPU  int64 `json:"on_gpu,omitempty"`
	OffGPU int64 `json:"off_gpu,omitempty"`
	// Widened is when it last skipped with part of the pool and then ran with all of it.
	Widened    int64  `json:"widened,omitempty"`
	GPUs       int    `json:"gpus,omitempty"`
	Memory     uint64 `json:"memory,omitempty"`
	HostMemory uint64 `json:"host_memory,omitempty"`
	// Worker marks a test that shared its process with others. Memory is then what it added to that
	// process, and HostMemory is the whole process's.
	Worker bool `json:"worker,omitempty"`
}

// Uses has an entry for each class of hardware, the latest first.
type Uses []Use

// ClassOf names a pool's hardware. It leaves out the driver, since an upgrade seldom changes a test's needs.
func ClassOf(pool gpu.Pool) string {
	class := pool.Class(nil)
	if class.Arch == "" {
		return "none"
	}
	if class.Simulated {
		class.Arch = "simulated-" + class.Arch
	}
	hash := sha256.Sum256([]byte(class.Model))
	return fmt.Sprintf("%s-%x", class.Arch, hash[:3])
}

// On returns what the test used on a class of hardware, which is zero if it never ran there.
func (t Timing) On(class string) Use {
	if i := slices.IndexFunc(t.Uses, func(u Use) bool { return u.Class == class }); i >= 0 {
		return t.Uses[i]
	}
	return Use{}
}

func recent(date int64) bool { return time.Since(time.UnixMilli(date)).Abs() < memoryOfNeed }

// NeedsWholePool reports whether the test should get the whole pool from the start.
func (u Use) NeedsWholePool() bool { return recent(u.Widened) }

// UsedGPU returns nil if that is unknown. A test that uses a GPU in only some of its runs counts as using one.
func (u Use) UsedGPU() *bool {
	if u.OnGPU == 0 && u.OffGPU == 0 {
		return nil
	}
	return new(u.OnGPU >= u.OffGPU || recent(u.OnGPU))
}

// after adds a run's measurements.
func (u Use) after(test result.Test) Use {
	now, ranWhole := test.Last().End.UnixMilli(), test.Status == result.Passed || test.Status == result.Flaky
	if test.NeededWholePool() && test.Status != result.Skipped {
		u.Widened = now
	}
	var memory, hostMemory uint64
	for _, attempt := range test.Attempts {
		usage := attempt.Usage
		if usage == (result.Usage{}) {
			continue
		}
		u.Worker = usage.Worker
		if usage.GPUs != nil && !usage.Worker {
			u.GPUs = *usage.GPUs
		}
		if usage.PeakHostMemory != nil {
			hostMemory = max(hostMemory, *usage.PeakHostMemory)
		}
		switch peak := usage.PeakGPUMemory; {
		case peak == nil:
		case !usage.Worker:
			memory = max(memory, *peak)
		case *peak >= usage.Inherited+ownGrowth:
			// It may have reused what the worker had cached, so a smaller rise does not show a smaller need.
			memory = max(memory, *peak-usage.Inherited, min(u.Memory, *peak))
		case ranWhole:
			u.Memory = min(u.Memory, *peak)
		}
	}
	u.Memory, u.HostMemory = follow(u.Memory, memory, ranWhole), follow(u.HostMemory, hostMemory, ranWhole)
	switch used := test.UsedGPU(); {
	case slices.ContainsFunc(test.Attempts, crowdedOffSlots):
		u.OnGPU = now
	case used == nil || u.Worker:
	case *used:
		u.OnGPU = now
	case !test.Status.IsFailure(): // it may have failed before it came to the GPU
		u.OffGPU = now
	}
	return u
}

// crowdedOffSlots catches a test that uses its GPU where no sample can see, as in a container that a daemon starts.
func crowdedOffSlots(attempt result.Attempt) bool {
	return attempt.Spare && attempt.Cause == result.CauseCrowding
}

// follow moves a remembered peak to a new reading: up at once, but down by at most half, since
// samples can miss a spike, and only for a test that ran to its end.
func follow(remembered, reading uint64, ranWhole bool) uint64 {
	if reading > 0 && ranWhole {
		remembered /= 2
	}
	return max(remembered, reading)
}

// mergeUses keeps the later entry for each class, and that of first when both are of one date.
func mergeUses(first, second []Use) []Use {
	if len(second) == 0 {
		return first
	}
	all := slices.Concat(first, second)
	slices.SortStableFunc(all, func(a, b Use) int { return cmp.Compare(b.Measured, a.Measured) })
	var merged []Use
	for _, use := range all {
		if len(merged) < maxClasses && !slices.ContainsFunc(merged, func(kept Use) bool { return kept.Class == use.Class }) {
			merged = append(merged, use)
		}
	}
	return merged
}
