package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

// gpuMemory is what the attempts were measured to hold.
type gpuMemory struct {
	// fullest is the most that the attempts on one GPU held, were all at their peaks at once.
	fullest uint64
	// measured and unknown are the seconds of the attempts with a reading, and of those without.
	measured, unknown float64
	// idle counts the attempts that held a slot and used no GPU, and idleWork is the time a whole GPU gave to them.
	idle     int
	idleWork float64
	crowded  int
}

func measureMemory(s Summary) (m gpuMemory) {
	type change struct {
		at    time.Time
		bytes int64
	}
	changes := map[place][]change{}
	for _, test := range s.Tests {
		for _, attempt := range attemptsOfThisRun(test) {
			if len(attempt.GPUs) == 0 || attempt.OffGPU() {
				continue
			}
			if attempt.Cause == result.CauseCrowding {
				m.crowded++
			}
			usage, seconds := attempt.Usage, attempt.Duration().Seconds()
			if usage.PeakGPUMemory == nil {
				m.unknown += seconds
				continue
			}
			if m.measured += seconds; usage.UsedGPU != nil && !*usage.UsedGPU {
				m.idle, m.idleWork = m.idle+1, m.idleWork+seconds*attempt.Share*float64(len(attempt.GPUs))
			}
			for _, gpu := range attempt.GPUs {
				peak := int64(*usage.PeakGPUMemory)
				changes[placeOf(gpu)] = append(changes[placeOf(gpu)], change{attempt.Start, peak}, change{attempt.End, -peak})
			}
		}
	}
	for _, onGPU := range changes {
		slices.SortFunc(onGPU, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.bytes, b.bytes)) })
		var held int64
		for _, c := range onGPU {
			held += c.bytes
			m.fullest = max(m.fullest, uint64(max(held, 0)))
		}
	}
	return m
}

// room says how full the GPUs were, and whether twice as many tests would fit. It says nothing
// unless nine tenths of the tests' time was measured.
func (m gpuMemory) room(s Summary) (sentence string, fitsDouble bool) {
	if s.GPUMemory == 0 || m.measured == 0 || m.unknown > m.measured/9 {
		return "", false
	}
	return fmt.Sprintf(" They held at most %s of a GPU's %s", console.Size(min(m.fullest, s.GPUMemory)), console.Size(s.GPUMemory)), m.fullest < s.GPUMemory/2
}

func (m gpuMemory) advise(l load) []Advice {
	if l.work/l.gpus < 0.6*l.span.length().Seconds() {
		return nil // slots were not what the run lacked
	}
	return []Advice{{Kind: "no-gpu", Seconds: m.idleWork / l.gpus, Message: fmt.Sprintf(
		"%s held a slot and used no GPU. Keep the history, and the next run starts them on spare cores, unless a setting gives their count.",
		console.Count(m.idle, "test"),
	)}}
}

func (m gpuMemory) cureForRetries(retries int) string {
	if m.measured > 0 && m.crowded*2 > retries {
		return "Most ran out of memory on a shared GPU. Keep the history, and the next run gives each test what it was measured to use."
	}
	return "Fix the flaky tests, or the GPU that they failed on."
}
