package benchmarks

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"gpushard/e2e/harness"
)

const sweepGPUs = 4

// sweepRoundRobin is the usual tuning script: GPU i compiles and runs every Nth line.
const sweepRoundRobin = `#!/bin/sh
for gpu in $(seq "$1"); do
    awk -v gpu="$gpu" -v gpus="$1" 'NR % gpus == gpu - 1' configs | while read -r seconds; do
        sleep "$seconds"
        sleep "$seconds"
    done &
done
wait
`

// BenchmarkSweepBusy measures how much of the time GPUs work when compile and run take equally
// long. Both are sleeps, and only the sleep itself counts as busy.
func BenchmarkSweepBusy(b *testing.B) {
	var configs strings.Builder
	var work float64
	random := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		seconds := 0.2 + 0.4*random.Float64()
		fmt.Fprintf(&configs, "%.9f\n", seconds)
		work += seconds
	}
	for b.Loop() {
		dir, env := harness.Dir(b), harness.Env(b)
		harness.WriteFiles(b, dir, map[string]string{"configs": configs.String(), "round-robin": sweepRoundRobin})
		start := time.Now()
		busy := func() float64 { return 100 * work / sweepGPUs / time.Since(start).Seconds() }
		// The baseline only sleeps, and takes longer, so the two can run side by side.
		roundRobin := harness.Command(b, dir, env, "./round-robin", fmt.Sprint(sweepGPUs))
		if err := roundRobin.Start(); err != nil {
			b.Fatal(err)
		}
		swept := harness.Run(b, dir, env, "gpushard", "sweep", "--simulate", fmt.Sprintf("%dxgfx942", sweepGPUs),
			"--configs", "configs", "--out", "results.tsv", "--compile", "sleep {}", "--run", "echo time {} s; sleep {}", "--metric", `time (\S+)`)
		ours := busy()
		if err := roundRobin.Wait(); err != nil {
			b.Fatal(err)
		}
		baseline := busy()
		swept.Want(b, 0)
		b.ReportMetric(ours, "%busy")
		b.ReportMetric(baseline, "%busy-round-robin")
		b.ReportMetric(ours/baseline, "x-faster")
	}
}

// BenchmarkSweepResume resumes 10,000 and 100,000 rows with one left to run. Growth is linear if
// the ratios are at most about 10.
func BenchmarkSweepResume(b *testing.B) {
	for b.Loop() {
		small, large := sweepResume(b, 10_000), sweepResume(b, 100_000)
		b.ReportMetric(large.seconds, "s")
		b.ReportMetric(large.megabytes, "peak-MB")
		b.ReportMetric(large.seconds/small.seconds, "time-growth")
		b.ReportMetric(large.megabytes/small.megabytes, "memory-growth")
	}
}

func sweepResume(b *testing.B, rows int) cost {
	dir, env := harness.Dir(b), harness.Env(b)
	argv := []string{"gpushard", "sweep", "--simulate", "1xgfx942", "--configs", "configs.csv", "--run", "true {m}", "--out", "results.tsv"}

	// One real row is the model for the others.
	harness.WriteFiles(b, dir, map[string]string{"configs.csv": "m,type\n0,f16\n"})
	harness.Run(b, dir, env, argv...).Want(b, 0)
	header, outcome, _ := strings.Cut(harness.ReadFile(b, dir+"/results.tsv"), "\n0\t")
	var configs, results strings.Builder
	for m := range rows {
		fmt.Fprintf(&configs, "%d,f16\n", m)
		if m > 0 {
			fmt.Fprintf(&results, "%d\t%s", m, outcome)
		}
	}
	harness.WriteFiles(b, dir, map[string]string{"configs.csv": "m,type\n" + configs.String(), "results.tsv": header + "\n" + results.String()})

	spent, resumed := measure(b, dir, env, argv...)
	resumed.Want(b, 0, fmt.Sprintf("(%d cached)", rows-1))
	return spent
}
