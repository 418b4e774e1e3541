package report_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"gpushard/internal/result"
)

const (
	failingTest = "//gpu/codegen:reduce_window_test"
	lateTest    = "//gpu/e2e:transformer_training_test"
	sickGPU     = 5
)

// schedule places made-up attempts on the slots of eight GPUs, each on the first to be free.
type schedule struct {
	run  result.Run
	free []time.Time
}

func (s *schedule) attempt(status result.Status, seconds float64, notBefore time.Time) result.Attempt {
	slot := slices.Index(s.free, slices.MinFunc(s.free, time.Time.Compare))
	start := slices.MaxFunc([]time.Time{s.free[slot], notBefore}, time.Time.Compare)
	s.free[slot] = start.Add(time.Duration(seconds * float64(time.Second)))
	s.run.End = slices.MaxFunc([]time.Time{s.run.End, s.free[slot]}, time.Time.Compare)
	return result.Attempt{
		Status: status, GPUs: []result.GPU{s.run.Pool[slot%8]}, Share: 0.5,
		Queued: slices.MaxFunc([]time.Time{s.run.Start, notBefore, start.Add(-6 * time.Second)}, time.Time.Compare),
		Start:  start, End: s.free[slot],
	}
}

// sampleRun has one failure, a long test that starts late, and a GPU that faults until it is quarantined.
func sampleRun(tests int) result.Run {
	start := time.Date(2027, 1, 12, 9, 30, 0, 0, time.UTC)
	s := schedule{free: slices.Repeat([]time.Time{start.Add(2 * time.Second)}, 16), run: result.Run{
		Tool: "bazel", Host: "ci-node-3", Simulated: "8xgfx942", JobsPerGPU: 2, Start: start,
		Cache: &result.CacheUse{Hits: 4120, Misses: 215, Causes: []result.CacheCause{
			{Kind: "env", Subject: "PATH", Actions: 215, Seconds: 96, Fix: "add --incompatible_strict_action_env"},
		}},
		Workarounds: []result.Workaround{{Name: "scan-rewriter-crash", Reason: "compiler crash", Expires: "2027-03-01", Uses: 1}},
	}}
	for i := range 8 {
		s.run.Pool = append(s.run.Pool, result.GPU{Index: i, ID: fmt.Sprint("sim-", i), Arch: "gfx942"})
	}
	random := rand.New(rand.NewPCG(1, 2))
	operations := []string{"dot", "conv", "softmax", "scatter", "sort", "fft", "gather"}
	faults := 0
	for i := range tests {
		test := result.Test{Name: fmt.Sprintf("//gpu/ops:%s_%d_test", operations[i%len(operations)], i), Status: result.Passed}
		seconds := 2 + 7*random.ExpFloat64()
		switch i {
		case tests / 2:
			test.Name, test.Status, seconds = failingTest, result.Failed, 14
		case tests - 20:
			test.Name, seconds = lateTest, 70
		}
		attempt := s.attempt(test.Status, seconds, time.Time{})
		if test.Status == result.Failed {
			attempt.ExitCode, attempt.Cause, attempt.Output = 1, result.CauseTest, "\x1b[31m[  FAILED  ]\x1b[0m ReduceWindow.Padding\nexpected 0.25, got NaN\n"
		} else if attempt.GPUs[0].Index == sickGPU && i > tests*2/3 && faults < 2 {
			if faults++; faults == 2 {
				s.quarantine(attempt)
			}
			attempt.Status, attempt.Cause, attempt.Message = result.Failed, result.CauseDevice, "Memory access fault by GPU node-5"
			test.Status, test.Attempts = result.Flaky, []result.Attempt{attempt}
			attempt = s.attempt(result.Passed, seconds, attempt.End)
		}
		test.Attempts = append(test.Attempts, attempt)
		s.run.Tests = append(s.run.Tests, test)
	}
	return s.run
}

func (s *schedule) quarantine(fault result.Attempt) {
	until := fault.End.Add(24 * time.Hour)
	s.free[sickGPU], s.free[sickGPU+8] = until, until
	s.run.Quarantined = []result.Quarantine{{GPU: fault.GPUs[0], Until: until, Evidence: "2 tests faulted here and passed elsewhere"}}
}
