package benchmarks

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpushard/e2e/harness"
)

const bazelSleepRule = `
def _impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(script, "#!/bin/sh\nexec sleep %s\n" % ctx.attr.seconds, is_executable = True)
    return [DefaultInfo(executable = script)]

sleep_test = rule(implementation = _impl, attrs = {"seconds": attr.string()}, test = True)
`

// cachedCheckouts is how often each way is timed on hits, since one such time varies by a tenth.
const cachedCheckouts = 7

// BenchmarkBazelEndToEnd runs 200 sleeping tests under Bazel 7 in three ways, each cold and then
// from a second checkout. Every way has a disk cache of its own, and a server that is already up.
func BenchmarkBazelEndToEnd(b *testing.B) {
	build := []string{`load(":defs.bzl", "sleep_test")`}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		build = append(build, fmt.Sprintf(`sleep_test(name = "t%d", seconds = "%.3f")`, i, 0.6*math.Exp(0.6*random.NormFloat64())))
	}
	bazel, dir := harness.Bazel(b, harness.Bazel7), harness.Dir(b)
	locks := filepath.Join(dir, "locks")
	harness.WriteFiles(b, dir, map[string]string{"locks/.keep": "", "flock-slots": harness.ReadFile(b, flockSlots(b))})
	env := harness.Env(b).With("GPUSHARD_BAZEL", bazel)

	timeCheckout := func(way string, checkout int, want string, argv []string) float64 {
		workspace := filepath.Join(dir, fmt.Sprint(way, checkout))
		harness.WriteFiles(b, workspace, map[string]string{
			"WORKSPACE": "", "defs.bzl": bazelSleepRule, "BUILD": strings.Join(build, "\n"),
			".bazelrc": fmt.Sprintf("startup --output_base=%s.out --max_idle_secs=60\nbuild --incompatible_strict_action_env --disk_cache=%s/%s.cache\n", workspace, dir, way),
		})
		harness.Run(b, workspace, env, bazel, "info", "release").Want(b, 0)
		defer harness.Run(b, workspace, env, bazel, "shutdown")
		start := time.Now()
		harness.Run(b, workspace, env, slices.Concat(argv, []string{"//..."})...).Want(b, 0, want)
		return time.Since(start).Seconds()
	}
	ways := []struct {
		name string
		argv []string
	}{
		{"gpushard", []string{"gpushard", "bazel", "--simulate=8xgfx942", "--jobs-per-gpu=1", "test"}},
		// The baseline gets the flags that it needs to fill eight slots on a host with fewer CPUs.
		{"flock-slots", []string{
			bazel, "test", "--run_under=" + dir + "/flock-slots", "--local_test_jobs=8", "--jobs=8",
			"--test_env=GPUS=8", "--test_env=SLOTS=1", "--test_env=LOCKS=" + locks, "--sandbox_writable_path=" + locks,
		}},
		{"one-gpu", []string{bazel, "test", "--local_test_jobs=1"}},
	}
	for b.Loop() {
		cold, cached := map[string]float64{}, map[string][]float64{}
		for _, way := range ways {
			cold[way.name] = timeCheckout(way.name, 0, "Executed 200 out of 200", way.argv)
		}
		for checkout := range cachedCheckouts {
			for _, way := range ways {
				cached[way.name] = append(cached[way.name], timeCheckout(way.name, 1+checkout, "Executed 0 out of 200", way.argv))
			}
		}
		for _, way := range ways {
			b.ReportMetric(cold[way.name], way.name+"-cold-s")
			b.ReportMetric(median(cached[way.name]), way.name+"-second-s")
		}
		b.ReportMetric(cold["gpushard"]/cold["flock-slots"], "cold-over-flock-slots")
		b.ReportMetric(cold["gpushard"]/cold["one-gpu"], "cold-over-one-gpu")
		b.ReportMetric(median(cached["gpushard"])/median(cached["flock-slots"]), "second-over-flock-slots")
	}
}
