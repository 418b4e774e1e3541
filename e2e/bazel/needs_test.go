package bazel_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

// ownKeys changes what one test needs, by tag and by rule, with a cache that outlives Bazel's own memory.
func (w *workspace) ownKeys(t *testing.T) {
	w = w.with("GPUSHARD_SETTINGS", "own.toml")
	run := func(tags, rules string, wantRun ...string) {
		t.Helper()
		w.write(t, "own.toml", rules)
		w.write(t, "keyed/BUILD", fmt.Sprintf(`load("//:script.bzl", "script_test")
script_test(name = "a", tags = [%s])
script_test(name = "b")
`, tags))
		w.gpushard(t, "--simulate 2xgfx942 test //keyed:all").Want(t, 0)
		for _, name := range []string{"a", "b"} {
			w.wantCached(t, "//keyed:"+name, !slices.Contains(wantRun, name))
		}
	}
	run(`"no_gpu"`, "", "a", "b")
	run(`"multi_gpu"`, "", "a")
	if !strings.Contains(w.bazel, harness.Bazel6) { // which keys every test on all the rules
		run(`"multi_gpu"`, "[[test]]\nmatch = '//keyed:b'\nexclusive = true\n", "b")
	}
}

func (w *workspace) skipsOnASmallPool(t *testing.T) {
	w.write(t, "skips/BUILD", `load("//:script.bzl", "script_test")
script_test(name = "t", script = '[[ $GPUSHARD_LEASED_GPUS != *,* ]] || exit 1; echo "SKIP: needs 2 GPUs"')`)
	const line = "test //skips:t --remote_download_minimal"
	w.gpushard(t, "--gpus 0 "+line).Want(t, 0, "needs 2 GPUs")
	w.gpushard(t, "clean").Want(t, 0)
	w.gpushard(t, line).Want(t, 3, "its pass had fewer GPUs")
	w.wantStatuses(t, map[string]result.Status{"//skips:t": result.Failed})
}

func (w *workspace) eventsOfARecheck(t *testing.T) {
	w.write(t, "second/BUILD", `load("//:script.bzl", "script_test")
script_test(name = "other")
script_test(name = "t", script = '[[ $GPUSHARD_LEASED_GPUS != *,* ]] || exit 1; echo "SKIP: needs 2 GPUs"')`)
	for _, events := range []string{"", "second.json"} {
		line := "test //second:all --build_event_json_file=" + events
		w.gpushard(t, "--gpus 0 "+line).Want(t, 0)
		w.gpushard(t, line).Want(t, 3, "its pass had fewer GPUs")
		w.run(t, strings.Fields("gpushard report "+events)...).Want(t, 1)
		w.wantStatuses(t, map[string]result.Status{"//second:other": result.Passed, "//second:t": result.Failed})

		// The second command's events are still there, and are not this run's.
		w.gpushard(t, "--gpus 0 "+line).Want(t, 0)
		w.run(t, strings.Fields("gpushard report "+events)...).Want(t, 0)
	}
}

// missedByTheQuery has a test that passes, and gives no sign, on the one GPU that it gets when its tags are unknown.
func (w *workspace) missedByTheQuery(t *testing.T) {
	w.write(t, "missed/BUILD", `load("//:script.bzl", "script_test")
script_test(name = "t", tags = ["multi_gpu"], script = '[[ $GPUSHARD_LEASED_GPUS != *,* ]]')`)
	w.write(t, ".bazelrc", "query --no_such_flag")
	w.gpushard(t, "test //missed:t").Want(t, 3, "no_such_flag", "its pass had fewer GPUs")
	w.wantStatuses(t, map[string]result.Status{"//missed:t": result.Failed})
}

func (w *workspace) cpuTests(t *testing.T) {
	// Three must meet, which --local_test_jobs allows whatever the number of CPUs.
	w.gpushard(t, "test //waits:all --test_tag_filters=no_gpu --local_resources=cpu=1 --jobs=3 --local_test_jobs=3 -t-").Want(t, 0)
	for _, name := range []string{"cpus", "cpus_met"} {
		if err := os.RemoveAll(filepath.Join(w.meet, name)); err != nil {
			t.Fatal(err)
		}
	}
	w.gpushard(t, "--jobs-per-gpu 1 test //waits:all --local_resources=cpu=3 --jobs=20 -t-").Want(t, 0)
	var cpus []result.Attempt
	for i := range 5 {
		cpus = append(cpus, w.record(t, fmt.Sprint("//waits:cpu", i)).Last())
	}
	for _, one := range cpus {
		if together := slices.DeleteFunc(slices.Clone(cpus), func(other result.Attempt) bool {
			return other.Start.After(one.Start) || !other.End.After(one.Start)
		}); len(together) > 3 {
			t.Errorf("%d CPU tests ran at once on 3 CPUs", len(together))
		}
	}
}
