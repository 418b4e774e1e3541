package bazel_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

// TestEachVersion runs what differs between Bazel's releases, on a host where the real HIP runtime finds eight GPUs.
func TestEachVersion(t *testing.T) {
	for _, version := range harness.BazelVersions {
		t.Run(version, func(t *testing.T) {
			w := newWorkspace(t, version, amdhost.Start(t, amdhost.TwoHives()))
			w.env = w.env.Without("GPUSHARD_LEASE_DIR")     // the host has a /dev/shm of its own
			w.env = w.env.With("GPUSHARD_NO_LEARN", "true") // most of these tests open no GPU, and would leave the slots
			t.Run("HIP sees exactly the lease", w.plain().hipSeesItsLease)
			t.Run("the example", w.example)
			t.Run("a label is chained", w.plain().chainsALabel)
			t.Run("binary events say what JSON does", w.plain().bothFormsOfEvents)
			t.Run("keys", w.plain().keys)
			t.Run("each test has its own key", w.ownKeys)
			t.Run("a wait is outside the timeout", w.plain().waitsOutsideItsTimeout)
			t.Run("a wrapper that sets masks", w.plain().wrapperThatSetsMasks)
			if version == harness.Bazel7 {
				t.Run("the same verdicts as plain Bazel", w.plain().sameVerdicts)
				t.Run("learning", w.plain().learns)
			}
			t.Run("every slot is used and no more", w.plain().fillsTheSlots)
			t.Run("under /tmp", w.plain().underTmp)
			t.Run("an rc fragment", w.plain().fragment)
			if version != harness.Bazel9 {
				t.Run("modules", w.modules)
			}
		})
	}
}

func (w *workspace) hipSeesItsLease(t *testing.T) {
	visible := "--test_env=VISIBLE=" + amdhost.Visible(t)
	w.gpushard(t, "--jobs-per-gpu 1 test //core:all --test_tag_filters=hip --build_tests_only", visible).Want(t, 0, "gfx90a")
	used := map[int]bool{}
	for _, test := range w.report(t).Tests {
		gpu := test.Last().GPUs[0].Index
		used[gpu] = true
		w.wantInShard(t, test.Name, gpu)
		if log, want := w.log(t, "core/"+strings.TrimPrefix(test.Name, "//core:")), fmt.Sprintf("leased=%d hip=%s\n", gpu, w.host.PCI[gpu]); !strings.Contains(log, want) {
			t.Errorf("%s logged %q, want %q", test.Name, log, want)
		}
	}
	if len(used) != 8 {
		t.Errorf("the tests used GPUs %v, want all eight", used)
	}
	// Bazel drops the caller's mask, which must still bound the pool.
	w.with("ROCR_VISIBLE_DEVICES", "5,6").gpushard(t, "test //core:pair", visible).
		Want(t, 0, fmt.Sprintf("leased=5,6 hip=%s %s\n", w.host.PCI[5], w.host.PCI[6]))
}

func (w *workspace) example(t *testing.T) {
	w.gpushard(t, "--gpus 0-5 test //kernels/... //collectives/... //:all").Want(t, 0, "all_reduce has GPU 0,1,2,3,4,5 ", "host_only needs no GPU")
	if tests := w.report(t).Tests; len(tests) != 12 {
		t.Errorf("%d tests, want 12", len(tests))
	}
	w.wantInShard(t, "//:host_only", "none")
	// The tags resolve the same whichever tests are asked for.
	w.gpushard(t, "--gpus 2-7 test //kernels:gemm").Want(t, 0)
	w.wantCached(t, "//kernels:gemm", true)
}

func (w *workspace) chainsALabel(t *testing.T) {
	w.write(t, ".bazelrc", `test:wrapped --run_under="//tools:private_wrapper 'two words'"`)
	w.gpushard(t, "--gpus 3 test --config=wrapped //core:show").Want(t, 0, "inside each lease", "hello [two words] on GPU 3", "leased=3")
}

func (w *workspace) keys(t *testing.T) {
	// Options that speed Bazel up by not looking at files outside the workspace.
	unwatched := "test --noexperimental_check_external_repository_files"
	if strings.Contains(w.bazel, harness.Bazel9) {
		unwatched += " --noexperimental_check_external_other_files"
	}
	w.write(t, ".bazelrc", unwatched)
	cache := "--disk_cache=" + filepath.Join(w.root, "disk")
	compiled := func() string { return harness.ReadFile(t, filepath.Join(w.dir, "bazel-bin/core/compiled.txt")) }
	w.run(t, w.bazel, "test", "//core:compiled", cache).Want(t, 0)
	without := compiled()

	w.gpushard(t, "clean").Want(t, 0)
	w.gpushard(t, "--simulate 2xgfx90a test //core:compiled", cache).Want(t, 0)
	w.wantCached(t, "//core:compiled", false)
	if with := compiled(); with != without {
		t.Errorf("the compile or its tool missed the cache: %q, then %q", without, with)
	}
	w.gpushard(t, "--simulate 2xgfx942 test //core:compiled", cache).Want(t, 0)
	w.wantCached(t, "//core:compiled", false)
	w.gpushard(t, "--simulate 8xgfx90a --gpus 4-6 --jobs-per-gpu 3 --max-jobs 2 test //core:compiled", cache).Want(t, 0)
	w.wantCached(t, "//core:compiled", true)
	w.wantInShard(t, "//core:compiled", "none")
}

func (w *workspace) fillsTheSlots(t *testing.T) {
	// Six tests must meet before any ends, whatever the number of CPUs. Bazel holds the rest back.
	w.gpushard(t, "--gpus 0,1 --jobs-per-gpu 3 test //queue:crowd --runs_per_test=9 --test_env=GROUP=slots --test_env=SIZE=6").Want(t, 0)
	if most := mostAtOnce(t, w.report(t).Tests, queued); most != 6 {
		t.Errorf("%d wrappers ran at once, want 6", most)
	}
}

func (w *workspace) fragment(t *testing.T) {
	w.write(t, "own.toml", "")
	w = w.with("GPUSHARD_SETTINGS", "own.toml")
	w.write(t, ".bazelrc", w.run(t, "gpushard", "bazelrc", "--gpus", "7").Want(t, 0).Stdout)
	w.run(t, w.bazel, "test", "//core:show").Want(t, 0, "leased=7")
	w.run(t, "gpushard", "report").Want(t, 0, "gfx90a")
	w.wantInShard(t, "//core:show", 7)

	w.write(t, "own.toml", "retries = 1")
	w.run(t, w.bazel, "test", "//core:show").Want(t, 3, "the settings file has changed")
	w.run(t, "gpushard", "report").Want(t, 1)
	// The front end is not put off by the fragment.
	w.gpushard(t, "--gpus 6 test //core:show").Want(t, 0, "leased=6")
}

// modules turns them on in Bazel 6 or 7, with empty stand-ins for those that it wants from a registry.
func (w *workspace) modules(t *testing.T) {
	install := strings.TrimSpace(w.run(t, w.bazel, "info", "install_base").Want(t, 0).Stdout)
	dir := filepath.Join(w.root, "modules")
	copyTree(t, filepath.Join(dir, "platforms"), filepath.Join(install, "platforms"))
	rc := "common:modules --registry=file://" + dir + " --lockfile_mode=off --check_direct_dependencies=off\n"
	for module := range strings.FieldsSeq("platforms rules_cc rules_java rules_license rules_proto rules_python buildozer protobuf zlib apple_support") {
		files := map[string]string{"MODULE.bazel": fmt.Sprintf("module(name = %q)\n", module), "WORKSPACE": ""}
		if module == "platforms" {
			files["MODULE.bazel"] += `use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")`
		} else {
			files["BUILD"] = ""
		}
		harness.WriteFiles(t, filepath.Join(dir, module), files)
		rc += fmt.Sprintf("common:modules --override_module=%s=%s/%[1]s\n", module, dir)
	}
	w.write(t, ".bazelrc", rc+"test:modules --enable_bzlmod --run_under='//tools:private_wrapper x'\n")
	flags := []string{"--enable_bzlmod"}
	if !strings.Contains(w.bazel, harness.Bazel6) {
		flags = append(flags, "--noenable_workspace")
	}
	for _, flag := range flags {
		w.gpushard(t, "--gpus 1,2 test --config=modules //collectives/... -t-", flag).Want(t, 0, "hello [x] on GPU 1,2")
		w.wantStatuses(t, map[string]result.Status{"//collectives:all_reduce": result.Passed})
	}
}
