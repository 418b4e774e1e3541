// Package learn turns what earlier runs measured into defaults for this one. It never overrides a
// setting, and asks for nothing that the pool cannot give, whatever the history says.
package learn

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/engine/history"
)

const (
	// A test is given a tenth more than its peak, and on a GPU at least leastMargin more.
	marginDivisor, leastMargin = 10, 256 << 20
	// leastMemory covers a context, which the samples of a very short test can miss.
	leastMemory = 1 << 30
	// A test is packed more densely only if it could take slowdown times as long within its timeout.
	slowdown = 4
	// A test with no GPU books host memory only if it takes over 1/smallPart of a core's part of it.
	// Booking costs a lease, and the smaller ones together fit in what the limit leaves free.
	smallPart = 8
)

// Planner knows the history and the host.
type Planner struct {
	Known history.Timings
	Class string
	// GPUMemory is that of the pool's smallest GPU, and 0 when unknown.
	GPUMemory uint64
	// JobsPerGPU is the default, and Densest what the CPUs allow for small tests.
	JobsPerGPU, Densest, Cores int
	// HostLimit is the host memory that the run's tests may take, and 0 when unknown.
	HostLimit uint64
	// Measures says that use of these GPUs can be measured.
	Measures bool
	// CountIsSet says that the user gave every test its count, and Capped that they limited the tests at once.
	CountIsSet, Capped bool
	// Degraded says that a GPU is in quarantine.
	Degraded bool

	findTypical sync.Once
	typicalHost uint64
}

// Apply returns a test's needs and their reasons, with what is known of it added.
func (p *Planner) Apply(name string, needs config.Needs, why []config.Declaration) (config.Needs, []config.Declaration) {
	timing := p.Known[name]
	use := timing.On(p.Class)
	because := func(format string, args ...any) {
		why = append(slices.Clip(why), config.Declaration{Source: "history: " + fmt.Sprintf(format, args...)})
	}
	countFrom := p.countFrom(why)
	sharesAsItMay := p.Measures && needs.Count == 1 && needs.Memory == 0 && !needs.Exclusive
	maySpare := sharesAsItMay && countFrom == "" && !p.Capped && !use.Worker
	used, memory := use.UsedGPU(), p.memoryFor(use.Memory)
	// A test that no longer needs the whole pool must not fail for want of it.
	mayWiden := needs.Count > 0 && !needs.NoWiden && needs.Wait == 0 && !p.Degraded
	switch {
	// A conventional tag such as gpu says that a test uses GPUs, and not how many.
	case use.NeedsWholePool() && mayWiden && (countFrom == "" || strings.HasPrefix(countFrom, "tag ")):
		needs.Count = config.CountAll
		because("it skipped with part of the pool")
	case used != nil && !*used && maySpare:
		needs.Learned.Spare = true
		because("it used no GPU")
	case !sharesAsItMay || memory == 0:
		needs.Learned.Unproven = used == nil && maySpare
	case use.Worker:
		// A size of its own takes a worker of its own, which only a large item is worth.
		if memory > p.GPUMemory/uint64(max(cmp.Or(needs.JobsPerGPU, p.JobsPerGPU), 1)) {
			needs.Memory = memory
			because("it added %s of GPU memory to its worker", console.Size(use.Memory))
		}
	default:
		needs.Learned.Memory = memory
		hasTime := needs.Timeout == 0 || time.Duration(slowdown*timing.Seconds*float64(time.Second)) < needs.Timeout
		if fit := int(min(p.GPUMemory/memory, uint64(p.Densest))); fit > p.JobsPerGPU && needs.JobsPerGPU == 0 && hasTime && !timing.Partial {
			needs.Learned.JobsPerGPU = fit
		}
		because("it used %s of GPU memory", console.Size(use.Memory))
	}
	hostPeak, whose := use.HostMemory, "it used"
	if use.Class == "" {
		hostPeak, whose = p.typicalHostMemory(), "it is unmeasured, and a typical test used"
	}
	if host := p.hostMemoryFor(hostPeak); host > 0 && !use.Worker {
		large := host > p.HostLimit/uint64(max(p.Cores, 1)*smallPart)
		if large || needs.Count != 0 {
			needs.Learned.HostMemory, needs.Learned.HostLimit = host, p.HostLimit
		}
		if large {
			because("%s %s of host memory", whose, console.Size(hostPeak))
		}
	}
	return needs, why
}

// countFrom names what set a test's count, and is empty for the default.
func (p *Planner) countFrom(why []config.Declaration) string {
	for _, declaration := range slices.Backward(why) {
		if declaration.Set["count"] != "" {
			return declaration.Source
		}
	}
	if p.CountIsSet {
		return "the run's settings"
	}
	return ""
}

// memoryFor returns what to set aside for a peak, or 0 if that is unknown.
func (p *Planner) memoryFor(peak uint64) uint64 {
	if peak = min(peak, p.GPUMemory); peak == 0 {
		return 0
	}
	return min(max(peak+max(peak/marginDivisor, leastMargin), leastMemory), p.GPUMemory)
}

func (p *Planner) hostMemoryFor(peak uint64) uint64 {
	peak = min(peak, p.HostLimit)
	return min(peak+peak/marginDivisor, p.HostLimit)
}

// typicalHostMemory returns the median of the measured tests' peaks, or 0 if there are none.
func (p *Planner) typicalHostMemory() uint64 {
	p.findTypical.Do(func() {
		var peaks []uint64
		for _, timing := range p.Known {
			if use := timing.On(p.Class); !use.Worker && use.HostMemory > 0 {
				peaks = append(peaks, use.HostMemory)
			}
		}
		if slices.Sort(peaks); len(peaks) > 0 {
			p.typicalHost = peaks[(len(peaks)-1)/2]
		}
	})
	return p.typicalHost
}

// Workers returns how many long-lived workers fit in the host's memory even if each has one of the
// largest tests, or 0 if the history sets no limit.
func (p *Planner) Workers() int {
	var sizes []uint64
	for _, timing := range p.Known {
		if use := timing.On(p.Class); use.Worker && use.HostMemory > 0 {
			sizes = append(sizes, p.hostMemoryFor(use.HostMemory))
		}
	}
	slices.Sort(sizes)
	var total uint64
	for i, size := range slices.Backward(sizes) {
		if total += size; total > p.HostLimit {
			return len(sizes) - 1 - i
		}
	}
	if len(sizes) == 0 || sizes[0] == 0 {
		return 0
	}
	// Workers beyond those that were measured are at least as large as the smallest of them.
	return len(sizes) + int((p.HostLimit-total)/sizes[0])
}
