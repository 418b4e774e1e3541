package bazel_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
)

// compilerJobs gives the workspace the configs of testdata/workspace/compiler.
func (w *workspace) compilerJobs(t *testing.T) {
	w.write(t, ".bazelrc", "import %workspace%/compiler/ci.bazelrc\ntest --test_env=VISIBLE="+amdhost.Visible(t))
}

var failedInSummary = regexp.MustCompile(`(?m)^//compiler:(\w+) +FAILED`)

func failedTargets(run harness.Result) (names []string) {
	for _, match := range failedInSummary.FindAllStringSubmatch(run.Stdout, -1) {
		names = append(names, match[1])
	}
	return slices.Sorted(slices.Values(names))
}

// sameVerdicts holds gpushard, with no settings, to what plain Bazel finds in each job.
func (w *workspace) sameVerdicts(t *testing.T) {
	w = w.with("GPUSHARD_NO_LEARN", "false")
	w.compilerJobs(t)
	for _, job := range []struct {
		args string
		want []string
	}{
		{"--config=single_gpu //compiler:all", []string{"gemm"}},
		{"--config=cpu //compiler:all", []string{"layout_cpu"}},
		{"--config=tsan //compiler:all", []string{"gemm", "racy"}},
		{"--config=multi_gpu", []string{"all_reduce", "untagged_collective"}},
	} {
		plain := w.run(t, append([]string{w.bazel, "test"}, strings.Fields(job.args)...)...).Want(t, 3)
		ours := w.gpushard(t, "test "+job.args).Want(t, 3)
		if diff := cmp.Diff(job.want, failedTargets(plain)) + cmp.Diff(job.want, failedTargets(ours)); diff != "" {
			t.Errorf("%s:\n%s\n%s", job.args, diff, ours.Stdout)
		}
	}

	if gather := w.record(t, "//compiler:all_gather").Shortfalls(); len(gather) != 1 || gather[0].Reason != "Test requires at least 8 devices" {
		t.Errorf("the record of a test that the pool is too small for has %+v", gather)
	}
	if pair := w.record(t, "//compiler:send_recv").Last().GPUs; len(pair) != 2 {
		t.Errorf("the test whose tag names 2 GPUs had %+v", pair)
	}
	run := w.report(t)
	wantText(t, harness.ReadFile(t, filepath.Join(w.reports, "summary.json")), "Planted.Bug", "all_reduce/test.log", `"multi_gpu"`)
	// The config names its own targets, which the command to rerun must not bring back.
	w.run(t, run.Rerun...).Want(t, 3, "Executed 2 out of 2 tests")
	if again := w.record(t, "//compiler:untagged_collective").Attempts; len(again) != 1 || len(again[0].GPUs) != 4 {
		t.Errorf("the second run did not start with the config's four GPUs: %+v", again)
	}
}

// wrapperThatSetsMasks sees, through real HIP, that the test is on its lease and keeps the sanitizer's options.
func (w *workspace) wrapperThatSetsMasks(t *testing.T) {
	w.compilerJobs(t)
	w.gpushard(t, "--gpus 2,3 test --config=tsan //compiler:racy //compiler:softmax -t-").Want(t, 3, "inside each lease")
	for _, name := range []string{"racy", "softmax"} {
		gpu := w.record(t, "//compiler:"+name).Last().GPUs[0].Index
		wantText(t, w.log(t, "compiler/"+name), fmt.Sprintf("leased=%d hip=%s\n", gpu, w.host.PCI[gpu]))
	}
	if code := w.record(t, "//compiler:racy").Last().ExitCode; code != 66 {
		t.Errorf("the sanitizer's finding exited with %d", code)
	}
}

func (w *workspace) dryRun(t *testing.T) {
	w.write(t, "own.toml", "\n[[test]]\nmatch = '//compiler:all_reduce'\ncount = 1\n")
	w = w.with("GPUSHARD_SETTINGS", "own.toml").with("GPUSHARD_SIMULATE", "4xgfx942")
	list := func(line string) map[string]string {
		var listed struct {
			Tests []struct {
				Name  string
				Count int
				Why   []string
			}
		}
		if err := json.Unmarshal([]byte(w.gpushard(t, "--dry-run --json "+line).Want(t, 0).Stdout), &listed); err != nil {
			t.Fatal(err)
		}
		got := map[string]string{}
		for _, test := range listed.Tests {
			got[strings.TrimPrefix(test.Name, "//")] = fmt.Sprint(test.Count, " ", strings.Join(test.Why, ", "))
		}
		return got
	}
	// A package that was not asked for is not loaded.
	w.write(t, "broken/BUILD", "fail('loaded')")
	if diff := cmp.Diff(map[string]string{
		"compiler:all_gather": "4 tag multi_gpu",
		"compiler:all_reduce": "1 tag multi_gpu, rule at own.toml:2",
		"compiler:layout_cpu": "0 tag xla_cpu",
		"compiler:parser":     "1 default",
		"compiler:pmap_cpu":   "0 tag jax_test_cpu",
		"compiler:send_recv":  "2 tag requires-gpu-nvidia:2",
		"core:all_keyed":      "4 GPUSHARD_TEST_COUNT",
	}, list("test --test_tag_filters=-requires-gpu-amd -- //compiler:all //core:all_keyed -//compiler:pmap_gpu")); diff != "" {
		t.Error(diff)
	}
	w.gpushard(t, "--dry-run test //compiler:parser //compiler:absent").Want(t, 2, "//compiler:absent")
	if got := list("--no-tag-conventions test //compiler:pmap_gpu")["compiler:pmap_gpu"]; got != "1 default" {
		t.Errorf("with the conventions off it gets %q", got)
	}
}

func (w *workspace) noGPUHost(t *testing.T) {
	w = w.with("GPUSHARD_SIMULATE", "").with("CUDA_VISIBLE_DEVICES", "").with("ROCR_VISIBLE_DEVICES", "")
	w.gpushard(t, "test //compiler:pmap_cpu").Want(t, 0)
	w.gpushard(t, "test //compiler:all --test_tag_filters=-gpu,-xla_cpu").Want(t, 0, "2 tests pass")
	w.gpushard(t, "test //compiler:parser").Want(t, 2, "GPU")
	w.gpushard(t, "test //absent:all").Want(t, 2, "no such package")
}
