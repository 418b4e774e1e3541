package bazel

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/base/environ"
	"gpushard/internal/format/bazelrc"
)

func commandWith(flags string) *Command {
	return &Command{Options: bazelrc.ParseFlags(strings.Fields(flags)), Version: bazelrc.Version{7}}
}

func TestSettingsEnv(t *testing.T) {
	got, err := commandWith("--test_env=TF_GPU_COUNT=2 --test_env=PATH=/x --test_env=JAX_ACCELERATOR_COUNT=1 --test_env=JAX_ACCELERATOR_COUNT --test_env=HIP_VISIBLE_DEVICES=1").
		settingsEnv(environ.Env{"PATH=/bin", "TF_GPU_COUNT=8", "GPUSHARD_TEST_COUNT=4"})
	if diff := cmp.Diff(environ.Env{"PATH=/bin", "TF_GPU_COUNT=2", "HIP_VISIBLE_DEVICES=1"}, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
	if _, err := commandWith("--test_env=HIP_VISIBLE_DEVICES=0,1").settingsEnv(environ.Env{"HIP_VISIBLE_DEVICES=1"}); err == nil {
		t.Error("--test_env widened the caller's mask")
	}
}

func TestTestsAreRemote(t *testing.T) {
	for flags, want := range map[string]bool{
		"--remote_cache=x":    false,
		"--remote_executor=x": true,
		"--remote_executor=x --strategy=TestRunner=local":                         false,
		"--remote_executor=x --spawn_strategy=local":                              false,
		"--remote_executor=x --spawn_strategy=local --strategy=TestRunner=remote": true,
	} {
		if got := commandWith(flags).testsAreRemote(); got != want {
			t.Errorf("%s: got %t", flags, got)
		}
	}
}

func TestAQueryLoadsPackagesAsTheRunDoes(t *testing.T) {
	got := commandWith("--repo_env=A=1 --action_env=A=2 --action_env=A=3 --copt=-O2 --noenable_bzlmod").loadingFlags()
	if diff := cmp.Diff([]string{"--repo_env=A=2", "--repo_env=A=3", "--repo_env=A=1", "--enable_bzlmod=false"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyLongUnusedRunsArePruned(t *testing.T) {
	env := environ.Env{"XDG_CACHE_HOME=" + t.TempDir()}
	use := func(workspace string, fragment bool, daysAgo time.Duration) string {
		s, err := openState(env, workspace, fragment, nil, nil)
		if err == nil {
			defer s.lock.Close()
			err = os.Chtimes(s.dir, time.Time{}, time.Now().Add(-daysAgo*24*time.Hour))
		}
		if err != nil {
			t.Fatal(err)
		}
		return s.dir
	}
	kept := map[string]bool{use("/old", false, 20): false, use("/fragment", true, 20): true, use("/recent", false, 10): true}
	use("/now", false, 0)
	for dir, want := range kept {
		if _, err := os.Stat(dir); (err == nil) != want {
			t.Errorf("%s: kept is %t, want %t", dir, err == nil, want)
		}
	}
}

func TestEverySpellingOfTheWholeWorkspaceIsAWholeSuite(t *testing.T) {
	for patterns, want := range map[string][2]bool{ // from the workspace's root, and from a package
		"//...": {true, true}, "//...:all": {true, true}, "@//... //a:manual": {true, true}, "...": {true, false},
		"//... -//a:b": {}, "//a/...": {}, "@other//...": {}, ":all": {},
	} {
		for i, dir := range []string{"/w", "/w/a"} {
			c := &Command{Workspace: "/w", program: Program{Dir: dir}, Line: bazelrc.CommandLine{Rest: strings.Fields(patterns)}}
			c.invocation.Files = &bazelrc.Files{}
			if got := c.asksForEveryTest(nil); got != want[i] {
				t.Errorf("%s in %s: got %t", patterns, dir, got)
			}
		}
	}
}
