package benchmarks

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
)

const bazelSleepRule = `
def _impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(script, "#!/bin/sh\nexec sleep %s\n" % ctx.attr.seconds, is_executable = True)
    return [DefaultInfo(executable = script)]

sleep_test = rule(implementation = _impl, attrs = {"seconds": attr.string()}, test = True)
`

// bazelBench is a folder for checkouts of sleeping tests, with Bazel 7 and the baseline's wrapper.
type bazelBench struct {
	*testing.B
	bazel, dir string
	env        environ.Env
	// build is the text of each checkout's BUILD file, and random gives its tests their times.
	build  string
	random *rand.Rand
}

func newBazelBench(b *testing.B) *bazelBench {
	w := &bazelBench{B: b, bazel: harness.Bazel(b, harness.Bazel7), dir: harness.Dir(b), random: rand.New(rand.NewPCG(1, 2))}
	w.env, w.build = harness.Env(b).With("GPUSHARD_BAZEL", w.bazel), `load(":defs.bzl", "sleep_test")`
	harness.WriteFiles(b, w.dir, map[string]string{"locks/.keep": "", "flock-slots": harness.ReadFile(b, flockSlots(b))})
	return w
}

// addTests adds tests whose times spread around a median. tags is the inside of a Starlark list.
func (w *bazelBench) addTests(prefix, tags string, count int, seconds float64) {
	for i := range count {
		w.build += fmt.Sprintf("\nsleep_test(name = \"%s%d\", tags = [%s], seconds = \"%.3f\")", prefix, i, tags, seconds*math.Exp(0.6*w.random.NormFloat64()))
	}
}

var underGpushard = []string{"gpushard", "bazel", "--simulate=8xgfx942", "--jobs-per-gpu=1", "test"}

// underFlockSlots has the flags that the baseline needs to fill eight slots on a host with fewer CPUs.
func (w *bazelBench) underFlockSlots(more ...string) []string {
	locks := filepath.Join(w.dir, "locks")
	return append([]string{
		w.bazel, "test", "--run_under=" + w.dir + "/flock-slots", "--local_test_jobs=8", "--jobs=8",
		"--test_env=GPUS=8", "--test_env=SLOTS=1", "--test_env=LOCKS=" + locks, "--sandbox_writable_path=" + locks,
	}, more...)
}

// bazelJob is a command that is given //..., and what it must print.
type bazelJob struct {
	want string
	argv []string
}

// timeCheckout returns the seconds that jobs take in a new checkout, whose server is already up.
func (w *bazelBench) timeCheckout(checkout, cache string, jobs ...bazelJob) float64 {
	workspace := filepath.Join(w.dir, checkout)
	harness.WriteFiles(w, workspace, map[string]string{
		"WORKSPACE": "", "defs.bzl": bazelSleepRule, "BUILD": w.build,
		".bazelrc": fmt.Sprintf("startup --output_base=%s.out --max_idle_secs=60\nbuild --incompatible_strict_action_env --disk_cache=%s/%s.cache\n", workspace, w.dir, cache),
	})
	harness.Run(w, workspace, w.env, w.bazel, "info", "release").Want(w, 0)
	defer harness.Run(w, workspace, w.env, w.bazel, "shutdown")
	start := time.Now()
	for _, job := range jobs {
		harness.Run(w, workspace, w.env, slices.Concat(job.argv, []string{"//..."})...).Want(w, 0, job.want)
	}
	return time.Since(start).Seconds()
}

// cachedCheckouts is how often each way is timed on hits, since one such time varies by a tenth.
const cachedCheckouts = 7

// BenchmarkBazelEndToEnd runs 200 sleeping tests under Bazel 7 in three ways, each cold and then
// from a second checkout. Every way has a disk cache of its own, and a server that is already up.
func BenchmarkBazelEndToEnd(b *testing.B) {
	w := newBazelBench(b)
	w.addTests("t", "", 200, 0.6)
	ways := []struct {
		name string
		argv []string
	}{{"gpushard", underGpushard}, {"flock-slots", w.underFlockSlots()}, {"one-gpu", []string{w.bazel, "test", "--local_test_jobs=1"}}}
	for b.Loop() {
		cold, cached := map[string]float64{}, map[string][]float64{}
		for _, way := range ways {
			cold[way.name] = w.timeCheckout(way.name+"0", way.name, bazelJob{"Executed 200 out of 200", way.argv})
		}
		for checkout := range cachedCheckouts {
			for _, way := range ways {
				seconds := w.timeCheckout(fmt.Sprint(way.name, 1+checkout), way.name, bazelJob{"Executed 0 out of 200", way.argv})
				cached[way.name] = append(cached[way.name], seconds)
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

// BenchmarkBazelMix runs 200 single-GPU, 20 multi-GPU and 100 CPU tests, all sleeping, under Bazel 7
// on 8 GPUs: as one gpushard command, and as the three jobs that teams run without it.
// Each way has a server that is already up. BenchmarkBazelEndToEnd times the second checkout.
func BenchmarkBazelMix(b *testing.B) {
	w := newBazelBench(b)
	w.addTests("gpu", `"gpu"`, 200, 0.4)
	w.addTests("multi_gpu", `"multi_gpu"`, 20, 0.4)
	w.addTests("no_gpu", `"no_gpu"`, 100, 0.4)
	for b.Loop() {
		one := w.timeCheckout("one-job", "one-job", bazelJob{"Executed 320 out of 320", underGpushard})
		three := w.timeCheckout("three-jobs", "three-jobs",
			bazelJob{"Executed 200 out of 200", w.underFlockSlots("--test_tag_filters=gpu")},
			bazelJob{"Executed 20 out of 20", []string{w.bazel, "test", "--local_test_jobs=1", "--test_tag_filters=multi_gpu"}},
			bazelJob{"Executed 100 out of 100", []string{w.bazel, "test", "--test_tag_filters=no_gpu"}})
		b.ReportMetric(one, "one-job-s")
		b.ReportMetric(three, "three-jobs-s")
		b.ReportMetric(one/three, "one-job-over-three")
	}
}
