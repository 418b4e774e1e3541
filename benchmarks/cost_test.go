package benchmarks

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
)

type cost struct{ seconds, megabytes float64 }

// measure takes the peak memory from GNU time: a child of this process would start with our own.
func measure(b *testing.B, dir string, env environ.Env, argv ...string) (cost, harness.Result) {
	peak := filepath.Join(harness.Dir(b), "peak")
	start := time.Now()
	result := harness.Run(b, dir, env, append([]string{harness.Tool(b, "time"), "-qf%M", "-o", peak}, argv...)...)
	seconds := time.Since(start).Seconds()
	kibibytes, err := strconv.ParseFloat(strings.TrimSpace(harness.ReadFile(b, peak)), 64)
	if err != nil {
		b.Fatal(err)
	}
	return cost{seconds, kibibytes * 1024 / 1e6}, result
}

func median(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
