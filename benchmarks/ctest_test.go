package benchmarks

import (
	"fmt"
	"math"
	"math/rand/v2"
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

// ctestSuite is a generated list of tests with one command each, run by Debian's ctest.
type ctestSuite struct {
	b           *testing.B
	dir, ctest  string
	env         environ.Env
	commands    []string
	freshFolder int
}

func newCtestSuite(b *testing.B, commands []string) *ctestSuite {
	return &ctestSuite{b: b, dir: harness.Dir(b), ctest: harness.Ctest(b, harness.DebianCtest), env: harness.Env(b), commands: commands}
}

// time runs a command on a fresh build folder, as CI would. It has the default timeout that include(CTest) sets.
func (s *ctestSuite) time(argv ...string) float64 {
	var list strings.Builder
	for i, command := range s.commands {
		fmt.Fprintf(&list, "add_test(t%d %s)\n", i, command)
	}
	s.freshFolder++
	build := filepath.Join(s.dir, fmt.Sprint("build", s.freshFolder))
	harness.WriteFiles(s.b, build, map[string]string{"CTestTestfile.cmake": list.String(), "DartConfiguration.tcl": "TimeOut: 1500\n"})
	start := time.Now()
	harness.Run(s.b, s.dir, s.env, append(argv, "--test-dir", build)...).Want(s.b, 0, fmt.Sprint("0 tests failed out of ", len(s.commands)))
	return time.Since(start).Seconds()
}

// leased times gpushard ctest, reports included.
func (s *ctestSuite) leased(gpus int) float64 {
	seconds := s.time("gpushard", "ctest", "--ctest", s.ctest, "--report-dir=report", fmt.Sprintf("--simulate=%dxgfx942", gpus), "--jobs-per-gpu=1")
	if run, err := report.Load(filepath.Join(s.dir, "report")); err != nil || len(run.Tests) != len(s.commands) {
		s.b.Fatalf("gpushard reported %d of %d tests: %v", len(run.Tests), len(s.commands), err)
	}
	return seconds
}

// BenchmarkCtestBalance gives wall time over the ideal for 200 log-normal sleeps on 8 GPUs, without
// and with history, and for ctest -j8. They are the sleeps of BenchmarkLitBalance.
func BenchmarkCtestBalance(b *testing.B) {
	const tests, gpus, sigma, ideal = 200, 8, 1.2, 14.0
	random := rand.New(rand.NewPCG(1, 1))
	weights, total := make([]float64, tests), 0.0
	for i := range weights {
		weights[i] = math.Exp(sigma * random.NormFloat64())
		total += weights[i]
	}
	var commands []string
	for _, weight := range weights {
		commands = append(commands, fmt.Sprintf("sleep %.4f", weight*ideal/max(total/gpus, slices.Max(weights))))
	}
	for b.Loop() {
		s := newCtestSuite(b, commands)
		b.ReportMetric(s.leased(gpus)/ideal, "gpushard-cold/ideal")
		b.ReportMetric(s.leased(gpus)/ideal, "gpushard-warm/ideal")
		b.ReportMetric(s.time(s.ctest, fmt.Sprint("-j", gpus))/ideal, "ctest/ideal")
	}
}

// BenchmarkCtestGrowth compares the time for each trivial test at 5,000 tests and at 500. Linear is 1.
func BenchmarkCtestGrowth(b *testing.B) {
	perTest := func(tests int) (ours, plain float64) {
		s := newCtestSuite(b, slices.Repeat([]string{"true"}, tests))
		return s.leased(runtime.NumCPU()) / float64(tests), s.time(s.ctest, fmt.Sprint("-j", runtime.NumCPU())) / float64(tests)
	}
	for b.Loop() {
		oursSmall, plainSmall := perTest(500)
		ours, plain := perTest(5000)
		b.ReportMetric(ours*1000, "ms/test")
		b.ReportMetric(plain*1000, "ctest-ms/test")
		b.ReportMetric(ours/oursSmall, "5000/500")
		b.ReportMetric(plain/plainSmall, "ctest-5000/500")
	}
}
