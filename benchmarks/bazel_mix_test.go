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

// BenchmarkBazelMix runs 200 single-GPU, 20 multi-GPU and 100 CPU tests, all sleeping, under Bazel 7
// on 8 GPUs: as one gpushard command, and as the three jobs that teams run without it.
// Each way has a server that is already up. BenchmarkBazelEndToEnd times the second checkout.
func BenchmarkBazelMix(b *testing.B) {
	build := []string{`load(":defs.bzl", "sleep_test")`}
	random := rand.New(rand.NewPCG(1, 2))
	for _, kind := range []struct {
		tag   string
		tests int
	}{{"gpu", 200}, {"multi_gpu", 20}, {"no_gpu", 100}} {
		for i := range kind.tests {
			build = append(build, fmt.Sprintf(`sleep_test(name = "%s%d", tags = [%[1]q], seconds = "%.3[3]f")`, kind.tag, i, 0.4*math.Exp(0.6*random.NormFloat64())))
		}
	}
	bazel, dir := harness.Bazel(b, harness.Bazel7), harness.Dir(b)
	locks := filepath.Join(dir, "locks")
	harness.WriteFiles(b, dir, map[string]string{"locks/.keep": "", "flock-slots": harness.ReadFile(b, flockSlots(b))})
	env := harness.Env(b).With("GPUSHARD_BAZEL", bazel)

	type job struct {
		want string
		argv []string
	}
	timeJobs := func(checkout string, jobs ...job) float64 {
		workspace := filepath.Join(dir, checkout)
		harness.WriteFiles(b, workspace, map[string]string{
			"WORKSPACE": "", "defs.bzl": bazelSleepRule, "BUILD": strings.Join(build, "\n"),
			".bazelrc": fmt.Sprintf("startup --output_base=%s.out --max_idle_secs=60\nbuild --incompatible_strict_action_env --disk_cache=%[1]s.cache\n", workspace),
		})
		harness.Run(b, workspace, env, bazel, "info", "release").Want(b, 0)
		b.Cleanup(func() { harness.Run(b, workspace, env, bazel, "shutdown") })
		start := time.Now()
		for _, job := range jobs {
			harness.Run(b, workspace, env, slices.Concat(job.argv, []string{"//..."})...).Want(b, 0, job.want)
		}
		seconds := time.Since(start).Seconds()
		b.ReportMetric(seconds, checkout+"-s")
		return seconds
	}
	ours := []string{"gpushard", "bazel", "--simulate=8xgfx942", "--jobs-per-gpu=1", "test"}
	flock := []string{
		bazel, "test", "--run_under=" + dir + "/flock-slots", "--local_test_jobs=8", "--jobs=8",
		"--test_env=GPUS=8", "--test_env=SLOTS=1", "--test_env=LOCKS=" + locks, "--sandbox_writable_path=" + locks, "--test_tag_filters=gpu",
	}
	for b.Loop() {
		one := timeJobs("one-job", job{"Executed 320 out of 320", ours})
		three := timeJobs("three-jobs",
			job{"Executed 200 out of 200", flock},
			job{"Executed 20 out of 20", []string{bazel, "test", "--local_test_jobs=1", "--test_tag_filters=multi_gpu"}},
			job{"Executed 100 out of 100", []string{bazel, "test", "--test_tag_filters=no_gpu"}})
		b.ReportMetric(one/three, "one-job-over-three")
	}
}
