package benchmarks

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/report"
)

// pytestSuite is a generated suite of trivial items, 100 to a file, run by pytest 9 with a worker for each core.
type pytestSuite struct {
	b     *testing.B
	dir   string
	env   environ.Env
	items int
}

func newPytestSuite(b *testing.B, items int) pytestSuite {
	const perFile = 100
	s := pytestSuite{b: b, dir: harness.Dir(b), env: harness.PytestEnv(b, 9), items: items}
	var file strings.Builder
	for i := range perFile {
		fmt.Fprintf(&file, "def test_%d(): pass\n", i)
	}
	files := map[string]string{"pytest.ini": "[pytest]\n"}
	for i := range items / perFile {
		files[fmt.Sprintf("test_%d.py", i)] = file.String()
	}
	harness.WriteFiles(b, s.dir, files)
	return s
}

func (s pytestSuite) time(argv ...string) float64 {
	start := time.Now()
	harness.Run(s.b, s.dir, s.env, append(argv, "-q")...).Want(s.b, 0, fmt.Sprint(s.items, " passed"))
	return time.Since(start).Seconds()
}

// leased times gpushard pytest, reports included.
func (s pytestSuite) leased() float64 {
	seconds := s.time("gpushard", "pytest", "--report-dir=report", fmt.Sprintf("--simulate=%dxgfx942", runtime.NumCPU()), "--jobs-per-gpu=1")
	if run, err := report.Load(filepath.Join(s.dir, "report")); err != nil || len(run.Tests) != s.items {
		s.b.Fatalf("gpushard reported %d of %d items: %v", len(run.Tests), s.items, err)
	}
	return seconds
}

// BenchmarkPytestOverhead compares gpushard pytest with xdist on 5,000 trivial items, each from a fresh folder.
func BenchmarkPytestOverhead(b *testing.B) {
	const items = 5000
	for b.Loop() {
		ours := newPytestSuite(b, items).leased()
		xdist := newPytestSuite(b, items).time(harness.Pytest(b, 9), fmt.Sprint("-n", runtime.NumCPU()))
		b.ReportMetric(ours, "gpushard-s")
		b.ReportMetric(xdist, "xdist-s")
		b.ReportMetric(ours/xdist, "gpushard/xdist")
	}
}

// BenchmarkPytestGrowth compares the time for each item at 50,000 items and at 5,000. Linear is 1.
func BenchmarkPytestGrowth(b *testing.B) {
	perItem := func(items int) float64 { return newPytestSuite(b, items).leased() / float64(items) }
	for b.Loop() {
		small, large := perItem(5000), perItem(50000)
		b.ReportMetric(large*1000, "ms/item")
		b.ReportMetric(large/small, "50000/5000")
	}
}
