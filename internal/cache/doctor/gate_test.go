package doctor_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/cache/doctor"
	"gpushard/internal/format/bazelrc"
)

func TestRepeatsAreOneFinding(t *testing.T) {
	report := examine(t, in(t, files{".bazelrc": sound, ci: job("bazel build //:a", "bazel test //:b", "bazel run //:c")}, doctor.Request{}))
	if got := summary(report.Findings); got != "error no-cache ci.yml:5" || report.Faults() != 1 {
		t.Fatalf("found %s", got)
	}
	if diff := cmp.Diff([]doctor.Place{{File: ci, Line: 6}, {File: ci, Line: 7}}, report.Findings[0].Also); diff != "" {
		t.Error(diff)
	}
}

func TestIgnoring(t *testing.T) {
	const noStrict = "build --repository_cache=/r --remote_cache=grpc://c\n"
	for _, test := range []struct{ rc, workflow, want string }{
		{clean + "build --stamp # gpushard: ignore stamp: releases", "", ""},
		{clean + "# gpushard: ignore stamp: releases\n# and more\nbuild -k \\\n --stamp", "", ""},
		{clean + "# gpushard: ignore stamp: releases\nbuild -k\nbuild --stamp", "", "warning stamp .bazelrc:4"},
		{clean + "build --stamp # gpushard: ignore stamp", "", "warning stamp .bazelrc:2"},
		{clean + "build --stamp # gpushard: ignore env: another kind", "", "warning stamp .bazelrc:2"},
		{clean + "build --action_env=PATH --action_env=USER # gpushard: ignore env USER: one account", "", "warning env .bazelrc:2"},
		{"# gpushard: ignore env: one image\n" + noStrict, "", ""},
		{noStrict + "build --action_env=USER # gpushard: ignore env: one account", "", "warning env .bazelrc"},
		{clean, job("'git clone a' # gpushard: ignore slow-checkout: small", "git clone b"), "warning slow-checkout ci.yml:6"},
		{clean + "# gpushard: ignore-all slow-checkout: versions come from tags", job("git clone a", "git clone b"), ""},
	} {
		report := examine(t, in(t, files{".bazelrc": test.rc, ci: test.workflow}, doctor.Request{}))
		if got := summary(report.Findings); got != test.want || got == "" && report.Ignored[0].Reason == "" {
			t.Errorf("%s\n got %s\nwant %s", test.rc, got, test.want)
		}
	}
	report := examine(t, in(t, files{".bazelrc": clean + "build --stamp # gpushard: ignore stamp:"}, doctor.Request{}))
	if notes := strings.Join(report.Notes, "\n"); !strings.Contains(notes, ".bazelrc:2: nothing is ignored") {
		t.Errorf("a comment with no reason gave the notes %q", notes)
	}
}

func TestWorkspacesInSubfolders(t *testing.T) {
	above := func(tree files) doctor.Request {
		request := in(t, tree, doctor.Request{})
		if err := os.Remove(filepath.Join(request.Dir, "WORKSPACE")); err != nil {
			t.Fatal(err)
		}
		return request
	}
	tree := files{
		"utils/bazel/WORKSPACE": "", "utils/bazel/.bazelrc": clean + "build:ci --stamp", "third_party/x/WORKSPACE": "",
		ci: job("docker run -w /src/utils/bazel image bazel test --config=ci"),
	}
	if found := examine(t, above(tree)).Findings; len(found) != 1 || found[0].Where() != "utils/bazel/.bazelrc:2" {
		t.Errorf("found %+v", found)
	}

	tree["b/MODULE.bazel"], tree["b/.bazelrc"], tree[ci] = "", sound, job("cd utils/bazel && bazel test --config=ci", "cd b && bazel test")
	if got := summary(examine(t, above(tree)).Findings); got != "error no-cache ci.yml:6, warning stamp .bazelrc:2" {
		t.Errorf("found %s", got)
	}
	if _, err := doctor.PlanSetup(t.Context(), above(tree), doctor.Choices{}); err == nil || !strings.Contains(err.Error(), "several workspaces") {
		t.Errorf("setup gave %v", err)
	}
	if left := examine(t, in(t, tree, doctor.Request{})).Unchecked; len(left) != 2 || !strings.Contains(left[0].Reason, "another workspace") {
		t.Errorf("from a workspace at the top, these were left: %+v", left)
	}
}

func TestImagesThatShareACache(t *testing.T) {
	const warned = "warning unkeyed-host ci.yml:5"
	for _, test := range []struct{ where, values, command, want string }{
		{"container", "a:1, a:2", "bazel test", warned},
		{"runs-on", "ubuntu-22.04, ubuntu-24.04", "bazel test", warned},
		{"container", "a:1, a:2", "gpushard bazel --cache grpc://other test", warned},
		{"runs-on", "ubuntu-24.04, ubuntu-24.04-arm", "bazel test", ""},
		{"runs-on", "pool-a, pool-b", "bazel test", ""},
		{"container", "a:1, a:2", "bazel test --remote_default_exec_properties=image=${{ matrix.v }}", ""},
		{"container", "a:1, a:2", "bazel test --remote_cache=https://cache.invalid/${{ matrix.v }}", ""},
		{"container", "a:1, a:2", "bazel test --remote_executor=grpc://workers", ""},
	} {
		workflow := "jobs:\n  ci:\n    strategy: {matrix: {v: [" + test.values + "]}}\n    " + test.where + ": ${{ matrix.v }}\n    steps: [{run: '" + test.command + "'}]"
		if got := summary(examine(t, in(t, files{".bazelrc": clean, ci: workflow}, doctor.Request{})).Findings); got != test.want {
			t.Errorf("%+v: found %s", test, got)
		}
	}
}

func TestARealCommand(t *testing.T) {
	request := in(t, files{".bazelrc": sound + "test:ci --action_env=PATH\nbuild:unused --stamp"}, doctor.Request{})
	found := doctor.ExamineCommand(t.Context(), doctor.Command{
		Dir: request.Dir, Workspace: request.Dir, Env: request.Env, Line: bazelrc.Split([]string{"test", "--config=ci", "--test_env=BUILD_ID"}),
	})
	if got := summary(found); got != "warning env .bazelrc:2, warning env the command line" {
		t.Errorf("found %s", got)
	}
}
