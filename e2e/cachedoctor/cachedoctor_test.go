package cachedoctor_test

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
)

// newWorkspace returns a workspace that holds the files, and an environment with an empty home.
func newWorkspace(t *testing.T, files map[string]string) (string, environ.Env) {
	t.Helper()
	dir := harness.Dir(t)
	workspace := filepath.Join(dir, "workspace")
	harness.WriteFiles(t, workspace, map[string]string{"WORKSPACE": "", "MODULE.bazel": ""})
	harness.WriteFiles(t, workspace, files)
	return workspace, harness.Env(t).With("HOME", filepath.Join(dir, "home")).Without("USE_BAZEL_VERSION", "BAZELRC")
}

// The faults of a real project's CI, with no Bazel on the machine.
func TestDoctorFindsTheFaultsOfAWorkflow(t *testing.T) {
	workspace, env := newWorkspace(t, map[string]string{
		".bazelrc":       "common --incompatible_strict_action_env --repository_cache=/r\ntry-import %workspace%/user.bazelrc\n",
		".gitignore":     "user.bazelrc\n",
		"user.bazelrc":   "build:mine --remote_header=x-api-key=hunter2\n",
		"ci/rbe.bazelrc": "build:rbe --tls_client_key=/certificates/key\ntest:rbe --remote_executor=grpcs://cache.invalid\n",
		"ci/bazel.sh":    "#!/bin/sh\nbazel --bazelrc=\"$(dirname \"$0\")/rbe.bazelrc\" \"$@\" --config=rbe\n",
		".github/workflows/ci.yml": `jobs:
  tests:
    steps:
      - run: ci/bazel.sh test //...
  benchmark:
    steps:
      - run: ci/bazel.sh build //:benchmark
  generate:
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: bazel build //:generator
`,
	})
	noise := make([]byte, 2<<20)
	_, _ = rand.Read(noise)
	harness.WriteFiles(t, workspace, map[string]string{"deleted": string(noise)})
	harness.Run(t, workspace, env, "sh", "-ec", `git init -q; git config user.name test; git config user.email test@example.invalid
		git add .; git commit -qm first; git rm -q deleted; git commit -qm second`).Want(t, 0)

	type finding struct {
		Kind, Severity, File string
		Line                 int
	}
	var report struct{ Findings []finding }
	result := harness.Run(t, "/", env, "gpushard", "cache", "doctor", "--json", workspace).Want(t, 1, `"message"`, `"fix"`)
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]finding{
		{"no-cache", "error", ".github/workflows/ci.yml", 13},
		{"no-cache", "error", "ci/rbe.bazelrc", 2},
		{"slow-checkout", "warning", ".github/workflows/ci.yml", 12},
	}, report.Findings); diff != "" {
		t.Error(diff)
	}
	harness.Run(t, filepath.Join(workspace, "ci"), env, "gpushard", "cache", "doctor").
		Want(t, 1, "ci/rbe.bazelrc:2: error: `bazel build` in job benchmark", "only under `test:rbe`", "2 MiB in this clone, for a tip of", "3 faults")
}

func TestBadInput(t *testing.T) {
	workspace, env := newWorkspace(t, map[string]string{"loop": "import loop"})
	for args, want := range map[string]string{
		"doctor missing":         "is not a folder",
		"doctor " + t.TempDir():  "is not in a Bazel workspace",
		"doctor --bazelrc=none":  "cannot read the rc file",
		"setup --bazelrc=loop":   "loop:1: import loop",
		"setup --config=unknown": `no rc file defines config "unknown"`,
	} {
		harness.Run(t, workspace, env, strings.Fields("gpushard cache "+args)...).Want(t, 2, want)
	}
}

func TestBazelAcceptsWhatSetupWrites(t *testing.T) {
	const rc = "# mine\nbuild --stamp --action_env=PATH --action_env=USER"
	workspace, env := newWorkspace(t, map[string]string{".bazelrc": rc})
	run := func(args string) harness.Result {
		return harness.Run(t, workspace, env, strings.Fields("gpushard cache "+args)...)
	}
	written := func() string {
		return harness.ReadFile(t, workspace+"/.bazelrc") + harness.ReadFile(t, workspace+"/gpushard-cache.bazelrc")
	}
	run("doctor").Want(t, 1, "[no-cache]", "[env]", "[stamp]", "[no-repository-cache]")
	lines := run("setup").Want(t, 0).Stdout
	if got := harness.ReadFile(t, workspace+"/.bazelrc"); got != rc {
		t.Fatalf("without --write, .bazelrc became %q", got)
	}
	run("setup --write").Want(t, 0, lines)
	first := written()
	if !strings.HasPrefix(first, rc+"\n") || !strings.HasSuffix(first, lines) {
		t.Fatalf("wrote:\n%s", first)
	}
	run("doctor --json").Want(t, 0, `"findings": []`)
	if run("setup --write").Want(t, 0, "no rc lines to add"); written() != first {
		t.Errorf("a second run wrote:\n%s", written())
	}

	for _, version := range harness.BazelVersions {
		t.Run(version, func(t *testing.T) {
			// Java takes "~" from the user database, and not from HOME.
			home := harness.Dir(t)
			canonical := bazelOptions(t, version, workspace, env, "--host_jvm_args=-Duser.home="+home, "build")
			if _, err := os.Stat(filepath.Join(home, ".cache", "bazel-disk-cache")); err != nil {
				t.Errorf("Bazel did not open the disk cache: %v", err)
			}
			if !canonical.Bool("incompatible_strict_action_env", false) || canonical.Bool("stamp", true) || !canonical.Has("disk_cache") {
				t.Errorf("Bazel ran with %v", canonical)
			}
		})
	}
}
