package benchmarks

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"gpushard/e2e/harness"
)

var (
	tuningProblems = flag.Int("tuning-problems", 50, "how many problems BenchmarkTuningBusy tunes")
	tuningSeconds  = flag.Float64("tuning-seconds", 0.2, "the mean time of a candidate in BenchmarkTuningBusy")
)

// BenchmarkTuningBusy measures how much of the time GPUs work while problems of 200 candidates are
// listed, timed, timed again and confirmed. Only the sleep that stands for a kernel counts as busy.
// The baseline tunes a tenth of the problems one at a time, each on all the GPUs.
func BenchmarkTuningBusy(b *testing.B) {
	const gpus, candidates = 8, 200
	files, random := map[string]string{}, rand.New(rand.NewPCG(1, 2))
	var problems []string
	for problem := range *tuningProblems {
		problems = append(problems, fmt.Sprint("problem", problem))
		for range candidates {
			files[problems[problem]] += fmt.Sprintf("%.9f\n", *tuningSeconds*(0.5+random.Float64()))
		}
	}
	for b.Loop() {
		dir, env := harness.Dir(b), harness.Env(b)
		harness.WriteFiles(b, dir, files)
		busy := func(name string, sweeps []string) float64 {
			work := "echo {candidate} >>" + name + ".log; echo time {candidate} s; exec sleep {candidate}"
			start := time.Now()
			for i, list := range sweeps {
				harness.Run(b, dir, env, "gpushard", "sweep", "--simulate", fmt.Sprintf("%dxgfx942", gpus), "--grid", "problem="+list,
					"--candidates", "cat {problem}", "--run", work, "--metric", `time (\S+)`, "--best", "min", "--confirm", work,
					"--out", fmt.Sprintf("%s%d.tsv", name, i)).Want(b, 0)
			}
			elapsed, slept := time.Since(start).Seconds(), 0.0
			for word := range strings.FieldsSeq(harness.ReadFile(b, dir+"/"+name+".log")) {
				seconds, _ := strconv.ParseFloat(word, 64)
				slept += seconds
			}
			return 100 * slept / gpus / elapsed
		}
		ours, baseline := busy("together", []string{strings.Join(problems, ",")}), busy("in-turn", problems[:(len(problems)+9)/10])
		b.ReportMetric(ours, "%busy")
		b.ReportMetric(baseline, "%busy-one-at-a-time")
		b.ReportMetric(ours/baseline, "x-faster")
	}
}
