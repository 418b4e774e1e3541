package benchmarks

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/engine/history"
	"gpushard/internal/report"
)

// BenchmarkLearnedLit runs 2,000 FileCheck tests and 50 that open the device, on the simulated AMD
// host's first GPU with one slot. It compares a first and a second run with hand-written rules.
// Every run but the first and the one with no learning has a history to order its tests by.
func BenchmarkLearnedLit(b *testing.B) {
	cpuTests, gpuTests, rounds := 2000, 50, 5 // one round's ratio varies by a tenth
	if testing.Short() {
		cpuTests, gpuTests, rounds = 40, 2, 1
	}
	s := newLitSuite(b, slices.Concat(
		slices.Repeat([]string{"echo ok | FileCheck %s\nCHECK: ok"}, cpuTests),
		slices.Repeat([]string{"sh -c 'exec 3</dev/kfd; sleep 0.1'"}, gpuTests),
	))
	harness.WriteFiles(b, s.dir, map[string]string{"rules.toml": "count = 0\n[[test]]\nrun = '/dev/kfd'\ncount = 1\n"})
	host := amdhost.Start(b, amdhost.TwoHives())
	timed := func(flags ...string) float64 {
		start := time.Now()
		argv := []string{"litshim", "--gpu-lit", s.lit, "--gpu-report-dir=report", "--gpus=0", "--gpu-jobs=1", "-s", "tests"}
		host.Run(b, s.dir, s.env, append(argv, flags...)...).Want(b, 0)
		seconds := time.Since(start).Seconds()
		if run, err := report.Load(filepath.Join(s.dir, "report")); err != nil || len(run.Tests) != s.tests {
			b.Fatalf("litshim reported %d of %d tests: %v", len(run.Tests), s.tests, err)
		}
		return seconds
	}
	for b.Loop() {
		metrics := map[string][]float64{}
		for range rounds {
			s.env = s.env.With("XDG_CACHE_HOME", harness.Dir(b))
			first, second := timed(), timed()
			rules := timed("--gpu-settings=rules.toml")
			for name, value := range map[string]float64{
				"rules-s": rules, "first/rules": first / rules, "second/rules": second / rules, "no-learn/rules": timed("--gpu-no-learn") / rules,
			} {
				metrics[name] = append(metrics[name], value)
			}
		}
		for name, values := range metrics {
			b.ReportMetric(median(values), name)
		}
	}
}

// BenchmarkHistoryGrowth compares the time and memory for each test of loading a history of 400,000
// tests and one of 40,000. Linear is 1.
func BenchmarkHistoryGrowth(b *testing.B) {
	perTest := func(tests int) (seconds, bytes float64) {
		now, timings := time.Now().UnixMilli(), make(history.Timings, tests)
		for i := range tests {
			timings[fmt.Sprintf("LLVM :: CodeGen/AMDGPU/GlobalISel/%d/legalize-%d.mir", i/100, i)] = history.Timing{
				Seconds: 0.123456, Measured: now, Project: "0a1b2c3d", Outcomes: history.Outcomes{Runs: 20, Recent: "pppppppppppppppppppp"},
				Uses: []history.Use{{Class: "gfx942-0a1b2c", Measured: now, OnGPU: now, GPUs: 1, Memory: 1 << 30, HostMemory: 1 << 28}},
			}
		}
		path := filepath.Join(b.TempDir(), "history.json")
		if _, err := history.Save(path, timings); err != nil {
			b.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		start := time.Now()
		if loaded, err := history.Load(path); err != nil || len(loaded) != tests {
			b.Fatalf("loaded %d of %d tests: %v", len(loaded), tests, err)
		}
		seconds = time.Since(start).Seconds()
		runtime.ReadMemStats(&after)
		return seconds / float64(tests), float64(after.TotalAlloc-before.TotalAlloc) / float64(tests)
	}
	small := 40000
	if testing.Short() {
		small = 400
	}
	for b.Loop() {
		smallTime, smallBytes := perTest(small)
		largeTime, largeBytes := perTest(10 * small)
		b.ReportMetric(largeTime*float64(10*small), "load-s")
		b.ReportMetric(largeBytes, "allocated-B/test")
		b.ReportMetric(largeTime/smallTime, "time-large/small")
		b.ReportMetric(largeBytes/smallBytes, "memory-large/small")
	}
}
