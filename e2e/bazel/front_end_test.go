package bazel_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// TestFrontEnd runs what is the same in every release, on one server with two simulated GPUs.
func TestFrontEnd(t *testing.T) {
	w := newWorkspace(t, harness.Bazel7, nil).plain()
	t.Run("outcomes", w.outcomes)
	t.Run("a failure that is no test's", w.ownFailure)
	t.Run("--rerun-failed", w.rerunFailed)
	t.Run("shards and runs", w.shardsAndRuns)
	t.Run("timeouts", w.timeouts)
	t.Run("a test's own timeout", w.ownTimeouts)
	t.Run("a wait to retry alone", w.waitsToRetryAlone)
	t.Run("a wait through a quarantine", w.waitsThroughAQuarantine)
	t.Run("a test that the query missed", w.missedByTheQuery)
	t.Run("interrupt", w.interrupt)
	t.Run("coverage", w.coverage)
	t.Run("the user's wrapper", w.usersWrapper)
	t.Run("the user's flags", w.usersFlags)
	t.Run("the user's event file", w.usersEvents)
	t.Run("other commands", w.otherCommands)
	t.Run("workarounds are keyed", w.workarounds)
	t.Run("a workaround for some cases", w.workaroundCases)
	t.Run("workarounds are verified", w.verify)
	t.Run("a sick GPU", w.sickGPU)
	t.Run("quarantined GPUs", w.quarantined)
	t.Run("tags queue tests", w.tagsQueue)
	t.Run("dry run", w.dryRun)
	t.Run("CPU tests run outside the slots", w.cpuTests)
	t.Run("a host with no GPU", w.noGPUHost)
	t.Run("a cached pass from a smaller pool", w.skipsOnASmallPool)
	t.Run("the events of a second command", w.eventsOfARecheck)
	t.Run("inside a lease", w.insideALease)
	t.Run("a private lease directory", w.privateLeases)
	t.Run("without the local file", w.withoutLocalFile)
	t.Run("hermetic sandbox", w.hermetic)
	t.Run("the default cache leaves every output", w.defaultCache)
	t.Run("remote cache", w.remoteCache)
	t.Run("JIT caches", w.jitCaches)
	t.Run("pool size", w.poolSize)
	t.Run("the flags for Bazel 8 with modules off", w.flagsForBazel8)
	t.Run("bare run_under", w.bare)
	t.Run("second checkout", w.secondCheckout)
}

func (w *workspace) usersWrapper(t *testing.T) {
	w.write(t, ".bazelrc", "test --run_under=//tools:parallel_gpu_execute --test_env=TF_GPU_COUNT=1 --test_env=TF_TESTS_PER_GPU=3")
	w.gpushard(t, "test //core:show").Want(t, 0, "replacing --run_under=//tools:parallel_gpu_execute", ".bazelrc:1", "leased=0")
	if run := w.report(t); len(run.Pool) != 1 || run.JobsPerGPU != 3 {
		t.Errorf("a pool of %d with %d jobs each, want 1 with 3", len(run.Pool), run.JobsPerGPU)
	}
	w.gpushard(t, "test //core:show --run_under", `env "FLAGS=it's $chained"`).Want(t, 0, "leased=0 flags=it's $chained")
}

func (w *workspace) usersFlags(t *testing.T) {
	w.write(t, ".bazelrc", "test --local_test_jobs=3")
	w.gpushard(t, "--jobs-per-gpu=4 --max_idle_secs 300 test --runs_per_test=6 --test_env=GROUP=cap --test_env=SIZE=3 -- //queue:all -//queue:whole_pool").Want(t, 0)
	if most := mostAtOnce(t, w.report(t).Tests, queued); most != 3 {
		t.Errorf("%d tests ran at once, want 3", most)
	}
	w.with("HSA_OVERRIDE_GFX_VERSION", "9.4.2").gpushard(t, "test //core:show").Want(t, 0, "override=9.4.2")
}

func (w *workspace) usersEvents(t *testing.T) {
	w.gpushard(t, "--gpus 1 test //core:show -t- --build_event_json_file=events.json").Want(t, 0)
	w.wantInShard(t, "//core:show", 1)
	if err := os.RemoveAll(w.reports); err != nil {
		t.Fatal(err)
	}
	w.with("GPUSHARD_SIMULATE", "").run(t, "gpushard", "report", "--json", "events.json").Want(t, 0, `"passed": 1`)
	w.wantInShard(t, "//core:show", 1)

	// Bazel refuses this before it writes any event, and the old ones must not pass for new.
	w.gpushard(t, "test //core:show --build_event_json_file=events.json --no_such_flag").Want(t, 2, "Unrecognized option")
	w.wantStatuses(t, map[string]result.Status{"(bazel)": result.Failed})
	w.run(t, "gpushard", "report").Want(t, 2, "no events of a last run")
}

func (w *workspace) otherCommands(t *testing.T) {
	w = w.with("GPUSHARD_SIMULATE", "").with("PATH", "/usr/bin:/bin")
	if got := w.gpushard(t, "--bazel", w.bazel, "query", "//core:show").Want(t, 0).Stdout; got != "//core:show\n" {
		t.Errorf("query printed %q", got)
	}
	w.with("GPUSHARD_BAZEL", w.bazel).gpushard(t, "run //tools:parallel_gpu_execute").Want(t, 1, "Running command line")
}

func (w *workspace) tagsQueue(t *testing.T) {
	w.gpushard(t, "--jobs-per-gpu 2 test //queue:all --runs_per_test=4 --test_env=GROUP=tags --test_env=SIZE=1").Want(t, 0)
	tests := w.report(t).Tests
	for _, whole := range tests {
		for _, other := range tests {
			if strings.Contains(whole.Name, "whole_pool") && other.Name != whole.Name && mostAtOnce(t, []result.Test{whole, other}, queued) > 1 {
				t.Errorf("Bazel started %s beside %s", other.Name, whole.Name)
			}
		}
	}
	if len(tests) != 8 {
		t.Errorf("%d tests, want 8", len(tests))
	}
}

func (w *workspace) insideALease(t *testing.T) {
	w.run(t, strings.Fields("gpushard run --gpus 1 --exclusive -- gpushard bazel --wait 20s test //core:show -t-")...).Want(t, 0, "leased=1")
}

func (w *workspace) remoteCache(t *testing.T) {
	// The user's own events name the cache's copy of each file, not the local one.
	line := "--gpus 1 test //outcomes:framework --remote_download_minimal --test_output=errors --test_env=FRESH=1 " +
		"--build_event_json_file=events.json --remote_cache=" + cacheserver.StartGRPC(t, cacheserver.GRPCOptions{}).URL
	w.gpushard(t, line).Want(t, 0)
	wantText(t, harness.ReadFile(t, filepath.Join(w.dir, "events.json")), `"test.xml","uri":"bytestream://`)
	wantText(t, w.wantInShard(t, "//outcomes:framework", 1), "own_case")
	w.gpushard(t, "clean").Want(t, 0)
	w.gpushard(t, line).Want(t, 0)
	w.wantCached(t, "//outcomes:framework", true)
	w.wantInShard(t, "//outcomes:framework", "none")
}

func (w *workspace) defaultCache(t *testing.T) {
	for range 2 {
		w.gpushard(t, "clean").Want(t, 0)
		w.gpushard(t, "test //core:compiled").Want(t, 0)
	}
	w.wantCached(t, "//core:compiled", true)
	for _, output := range []string{"compiled.txt", "compiled.sh"} {
		if _, err := os.Stat(filepath.Join(w.dir, "bazel-bin/core", output)); err != nil {
			t.Error(err)
		}
	}
}

func (w *workspace) poolSize(t *testing.T) {
	const line = " test //core:all_keyed //core:all_unkeyed"
	w.gpushard(t, "--gpus 0,1"+line).Want(t, 0)
	w.gpushard(t, "--gpus 0"+line).Want(t, 0)
	w.wantCached(t, "//core:all_keyed", false)
	w.wantCached(t, "//core:all_unkeyed", false)
}

// flagsForBazel8 has Bazel 7 call itself 8, which the test tools lack, and so tries that way in on a WORKSPACE.
func (w *workspace) flagsForBazel8(t *testing.T) {
	script := filepath.Join(w.root, "bazel8")
	text := fmt.Sprintf("#!/bin/sh\n[ \"$1\" != --version ] || exec echo bazel 8.7.0\nexec %q \"$@\"\n", w.bazel)
	if err := os.WriteFile(script, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
	w.gpushard(t, "--bazel "+script+" test //collectives/... --noenable_bzlmod --build_event_json_file=events.json", "--run_under=//tools:private_wrapper x").
		Want(t, 0, "hello [x] on GPU 0,1")
	if events := harness.ReadFile(t, filepath.Join(w.dir, "events.json")); strings.Contains(events, "gpushard_wrapper//:wrapper") {
		t.Error("the wrapper came in as a repository")
	}
}

func (w *workspace) bare(t *testing.T) {
	leases := filepath.Join(w.meet, "leases")
	// The checkout may be under /tmp, which the sandbox hides.
	wrapper := filepath.Join(harness.Dir(t), "gpushard")
	w.run(t, "cp", harness.Binary(t, "gpushard"), wrapper).Want(t, 0)
	w.run(t, w.bazel, "test", "//core:show", "--run_under="+wrapper, "--build_event_json_file=events.json",
		"--test_env=GPUSHARD_SIMULATE=1xgfx90a", "--test_env=GPUSHARD_LEASE_DIR="+leases).
		Want(t, 0, "arch=gfx90a leased=0", "not in this test's cache key")
	w.run(t, "gpushard", "report", "events.json").Want(t, 0)
	w.wantInShard(t, "//core:show", 0)
}

func (w *workspace) secondCheckout(t *testing.T) {
	other := newWorkspace(t, harness.Bazel7, nil).plain().with("GPUSHARD_LEASE_DIR", w.env.Get("GPUSHARD_LEASE_DIR"))
	shared := "test //core:compiled --remote_download_minimal --test_output=errors --test_env=MEET= --disk_cache=" + filepath.Join(w.root, "disk")
	w.gpushard(t, shared).Want(t, 0)
	w.wantCached(t, "//core:compiled", false)
	other.gpushard(t, "--gpus 1 "+shared).Want(t, 0)
	other.wantCached(t, "//core:compiled", true)
	other.wantInShard(t, "//core:compiled", "none")

	t.Run("two servers share leases", func(t *testing.T) {
		// Each server thinks that both GPUs are free, and starts two tests. Only two can hold a lease.
		line := "bazel --jobs-per-gpu 1 test //queue:crowd --runs_per_test=2 --test_env=GROUP=servers --test_env=SIZE=3"
		first, second := w.start(t, line), other.start(t, line)
		await(t, "two holders and two waiters", func() bool {
			return strings.Count(w.run(t, "gpushard", "status", "--json").Stdout, "//queue:crowd") >= 4
		})
		for _, each := range []*workspace{w, other} {
			harness.WriteFiles(t, each.meet, map[string]string{"servers/a": "", "servers/b": ""})
		}
		first.wait(t).Want(t, 0)
		second.wait(t).Want(t, 0)
		tests := slices.Concat(w.report(t).Tests, other.report(t).Tests)
		if asked, ran := mostAtOnce(t, tests, queued), mostAtOnce(t, tests, began); asked != 4 || ran != 2 {
			t.Errorf("%d tests asked at once and %d ran at once, want 4 and 2", asked, ran)
		}
	})
}

func TestRefusals(t *testing.T) {
	w := newWorkspace(t, harness.Bazel7, nil).plain()
	for line, want := range map[string]string{
		"":                               "name a Bazel command",
		"--gpus 99 test //...":           "--gpus 99",
		"--count 3 test //...":           "3 GPUs",
		"test --gpus=1 //...":            `put it before "test"`,
		"--bazel /absent test //...":     "cannot run the Bazel named by --bazel",
		"--bazel /bin/true test //...":   "does not say which version",
		"--report-dir /proc/x test //a":  "--report-dir",
		"--lease-dir /proc/x test //...": "cannot write to the lease directory",
	} {
		w.gpushard(t, line).Want(t, 2, want)
	}
	// A refusal takes the place of the last report, wherever the folder was named.
	w.write(t, "own.toml", fmt.Sprintf("report-dir = %q\n[[test]]\ncuont = 2\n", w.reports))
	for line, want := range map[string]string{
		"--gpus 99 --report-dir " + w.reports + " test //...":       "there is no GPU 99",
		"--bazel /absent --report-dir " + w.reports + " test //...": "cannot run the Bazel",
		"--settings own.toml test //...":                            "cuont",
	} {
		if err := report.Write(w.reports, result.Run{Tests: []result.Test{{Name: "//:old", Status: result.Passed}}}); err != nil {
			t.Fatal(err)
		}
		w.with("GPUSHARD_REPORT_DIR", "").gpushard(t, line).Want(t, 2, want)
		w.wantStatuses(t, map[string]result.Status{"(bazel)": result.Infrastructure})
		wantText(t, w.wantInShard(t, "(bazel)", "none"), `errors="1"`, want)
	}
	w.gpushard(t, "--help").Want(t, 0, "--jobs-per-gpu")
	w.run(t, "gpushard", "report").Want(t, 2, "name the file")
	w.run(t, "gpushard", "report", "WORKSPACE").Want(t, 2, "not a build event file")
	if _, err := os.Stat(filepath.Join(w.root, "out", "server")); err == nil {
		t.Error("a refused command started Bazel")
	}
}
