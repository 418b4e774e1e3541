package report_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gpushard/internal/report"
	"gpushard/internal/result"
)

func TestAdviceOnSlotsFollowsMeasuredMemory(t *testing.T) {
	for peak, want := range map[uint64]string{
		10 << 30: "at most 20 GiB of a GPU's 80 GiB, so double --jobs-per-gpu",
		30 << 30: "at most 60 GiB of a GPU's 80 GiB, so more would not fit: add GPUs",
		0:        "20 tests held a slot and used no GPU",
	} {
		began := time.Unix(1e9, 0)
		run := result.Run{Pool: []result.GPU{{}}, JobsPerGPU: 2, GPUMemory: 80 << 30}
		for i := range 20 {
			start := began.Add(time.Duration(i/2) * time.Second)
			run.Tests = append(run.Tests, result.Test{Name: fmt.Sprint(i), Status: result.Passed, Attempts: []result.Attempt{{
				Status: result.Passed, GPUs: run.Pool, Share: 0.5, Queued: began, Start: start, End: start.Add(time.Second),
				Usage: result.Usage{UsedGPU: new(peak > 0), PeakGPUMemory: &peak},
			}}})
		}
		if got := fmt.Sprint(report.Summarize(run).Advice); !strings.Contains(got, want) {
			t.Errorf("got %s, want %q", got, want)
		}
	}
}
