package benchmarks

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/report"
)

// litSuite is a generated suite with one command for each test, run by lit 19.
type litSuite struct {
	b        *testing.B
	dir, lit string
	env      environ.Env
	tests    int
}

func newLitSuite(b *testing.B, commands []string) litSuite {
	s := litSuite{b: b, dir: harness.Dir(b), lit: harness.Lit(b, 19), env: harness.LitEnv(b), tests: len(commands)}
	files := map[string]string{"lit.cfg": "import lit.formats\nconfig.name = 'bench'\nconfig.suffixes = ['.t']\nconfig.test_format = lit.formats.ShTest()\n"}
	for i, command := range commands {
		files[litTestPath(i)] = "RUN: " + command + "\n"
	}
	harness.WriteFiles(b, filepath.Join(s.dir, "tests"), files)
	return s
}

func litTestPath(i int) string { return fmt.Sprintf("%d/%d.t", i/500, i) }

// leased times litshim, reports included.
func (s litSuite) leased(gpus, jobs int) float64 {
	start := time.Now()
	harness.Run(s.b, s.dir, s.env, "litshim", "--gpu-lit", s.lit, "--gpu-report-dir=report",
		fmt.Sprintf("--gpu-simulate=%dxgfx942", gpus), fmt.Sprint("--gpu-jobs=", jobs), "-s", "tests").Want(s.b, 0)
	seconds := time.Since(start).Seconds()
	if run, err := report.Load(filepath.Join(s.dir, "report")); err != nil || len(run.Tests) != s.tests {
		s.b.Fatalf("litshim reported %d of %d tests: %v", len(run.Tests), s.tests, err)
	}
	return seconds
}

// static times plain lit, as shards that start together.
func (s litSuite) static(shards, jobs int) float64 {
	start := time.Now()
	var lits []*exec.Cmd
	for shard := range shards {
		lit := harness.Command(s.b, s.dir, s.env, "/usr/bin/python3", s.lit,
			fmt.Sprint("--num-shards=", shards), fmt.Sprint("--run-shard=", shard+1), fmt.Sprint("-j", jobs), "-s", "tests")
		if err := lit.Start(); err != nil {
			s.b.Fatal(err)
		}
		lits = append(lits, lit)
	}
	for _, lit := range lits {
		if err := lit.Wait(); err != nil {
			s.b.Error(err)
		}
	}
	return time.Since(start).Seconds()
}

// BenchmarkLitBalance gives wall time over the ideal for 200 log-normal sleeps, without and with history.
// The sleeps are scaled so that the ideal is the same everywhere. Start-up is counted, and not scaled.
func BenchmarkLitBalance(b *testing.B) {
	const tests, sigma, ideal = 200, 1.2, 14.0
	random := rand.New(rand.NewPCG(1, 1))
	weights, total := make([]float64, tests), 0.0
	for i := range weights {
		weights[i] = math.Exp(sigma * random.NormFloat64())
		total += weights[i]
	}
	for _, host := range []struct{ gpus, jobs int }{{4, 1}, {8, 1}, {8, 2}} {
		b.Run(fmt.Sprintf("%dx%d", host.gpus, host.jobs), func(b *testing.B) {
			scale := ideal / max(total/float64(host.gpus*host.jobs), slices.Max(weights))
			var commands []string
			var exactTimes strings.Builder
			for i, weight := range weights {
				commands = append(commands, fmt.Sprintf("sleep %.4f", weight*scale))
				fmt.Fprintf(&exactTimes, "%f %s\n", weight*scale, litTestPath(i))
			}
			for b.Loop() {
				ours, theirs := newLitSuite(b, commands), newLitSuite(b, commands)
				b.ReportMetric(ours.leased(host.gpus, host.jobs)/ideal, "litshim-cold/ideal")
				b.ReportMetric(ours.leased(host.gpus, host.jobs)/ideal, "litshim-warm/ideal")
				b.ReportMetric(theirs.static(host.gpus, host.jobs)/ideal, "shards-cold/ideal")
				// Shards overwrite each other's record, so they are given a perfect one.
				harness.WriteFiles(b, theirs.dir, map[string]string{"tests/.lit_test_times.txt": exactTimes.String()})
				b.ReportMetric(theirs.static(host.gpus, host.jobs)/ideal, "shards-warm/ideal")
			}
		})
	}
}

func newTrivialLitSuite(b *testing.B, tests int) litSuite {
	return newLitSuite(b, slices.Repeat([]string{"true"}, tests))
}

// BenchmarkLitOverhead compares litshim with plain lit on 5,000 trivial tests, with a worker for each core.
func BenchmarkLitOverhead(b *testing.B) {
	const tests = 5000
	for b.Loop() {
		ours := newTrivialLitSuite(b, tests).leased(runtime.NumCPU(), 1)
		plain := newTrivialLitSuite(b, tests).static(1, runtime.NumCPU())
		b.ReportMetric(ours, "litshim-s")
		b.ReportMetric(plain, "lit-s")
		b.ReportMetric(ours/plain, "litshim/lit")
	}
}

// BenchmarkLitGrowth compares litshim's time for each test at 50,000 tests and at 5,000. Linear is 1.
func BenchmarkLitGrowth(b *testing.B) {
	perTest := func(tests int) float64 {
		return newTrivialLitSuite(b, tests).leased(runtime.NumCPU(), 1) / float64(tests)
	}
	for b.Loop() {
		small, large := perTest(5000), perTest(50000)
		b.ReportMetric(large*1000, "ms/test")
		b.ReportMetric(large/small, "50000/5000")
	}
}
