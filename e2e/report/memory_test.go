package report_test

import (
	"testing"

	"gpushard/internal/result"
)

func TestPageShowsMemoryOverTime(t *testing.T) {
	run := sampleRun(200)
	run.GPUMemory = 192 << 30
	for i := range run.Tests {
		test := &run.Tests[i]
		for j := range test.Attempts {
			test.Attempts[j].Usage = result.Usage{UsedGPU: new(true), PeakGPUMemory: new(uint64(20 << 30))}
		}
		if test.Status.IsFailure() {
			test.Novelty = result.KnownFailure
		}
	}
	p := open(startBrowser(t), t, run)
	p.shoot("memory")
	p.want("failures", "known failure", "GPU memory 20.0 GiB")
	if most, want := evaluate[int](p, `highest(timeline.lanes[0].memory) / 2 ** 30`), 20*run.JobsPerGPU; most != want {
		t.Errorf("GPU 0 held at most %d GiB, want %d", most, want)
	}
}
