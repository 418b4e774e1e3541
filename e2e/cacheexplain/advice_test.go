package cacheexplain

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/cacheserver"
	"gpushard/e2e/harness"
	"gpushard/internal/cache/explain"
)

// runner stands for one CI machine that keeps its home from job to job.
type runner struct {
	*workspace
	home []string
	// last is how the last job ended.
	last harness.Result
}

func (w *workspace) newRunner(t *testing.T) *runner {
	t.Helper()
	return &runner{workspace: w, home: []string{"XDG_CACHE_HOME=" + harness.Dir(t)}}
}

// job runs gpushard bazel with no outputs from earlier jobs, and returns its explanation.
func (r *runner) job(t *testing.T, env []string, args string) explain.Explanation {
	t.Helper()
	r.builds++
	r.dropOutputs(t)
	r.last = r.run(t, append(env, r.home...), strings.Fields("gpushard bazel "+args)...)
	return r.explain(t, r.home)
}

func (r *runner) wantGate(t *testing.T, code int) {
	t.Helper()
	r.run(t, r.home, "gpushard", "cache", "explain", "--max-waste", "0").Want(t, code)
}

func wantText(t *testing.T, cause explain.Cause, want ...string) {
	t.Helper()
	text := strings.Join([]string{cause.Detail, cause.Old, cause.New, cause.Fix}, "\n")
	for _, part := range want {
		if absent, negated := strings.CutPrefix(part, "not "); strings.Contains(text, absent) == negated {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func testAFixIsNotBlamed(t *testing.T, w *workspace) {
	r := w.newRunner(t)
	path := func(dir string) []string { return []string{"PATH=" + dir + ":/usr/bin:/bin"} }
	r.job(t, append(path("/opt/1"), "CI=true"), "build //:other")
	r.last.Want(t, 0, "dies with the job's container")

	wantCauses(t, r.job(t, path("/opt/2"), "build //:other"), "env PATH")
	r.last.Want(t, 0, ".bazelrc: without --incompatible_strict_action_env")
	r.wantGate(t, 1)

	fixed := r.job(t, path("/opt/3"), "build //:other --incompatible_strict_action_env")
	wantText(t, fixed.Causes[0], "Nothing to fix", "not --incompatible_strict_action_env")
	r.wantGate(t, 0)

	leaked := r.job(t, path("/opt/4"), "build //:other --incompatible_strict_action_env --action_env=PATH")
	wantText(t, leaked.Causes[0], "Remove --action_env=PATH", "not --incompatible_strict_action_env")
	r.last.Want(t, 0, "the command line: --action_env puts the caller's PATH")
}

func testEditedRules(t *testing.T, w *workspace) {
	r := w.newRunner(t)
	defer harness.WriteFiles(t, w.dir, map[string]string{"rules.bzl": rules})
	r.job(t, nil, "test //...")
	edited := strings.NewReplacer(`"#!/bin/sh\n"`, `"#!/bin/sh -e\n"`, "cat {0}", "cat -u {0}").Replace(rules)
	harness.WriteFiles(t, w.dir, map[string]string{"rules.bzl": edited})
	explanation := r.job(t, nil, "test //...")
	if wantCauses(t, explanation, "source rules.bzl"); explanation.Misses != 2 {
		t.Errorf("want the command and the written script to miss, got %s", explanation.Line())
	}
	r.wantGate(t, 0)

	// An edit does not excuse an option that differs.
	harness.WriteFiles(t, w.dir, map[string]string{"rules.bzl": edited + "# a comment\n"})
	wantText(t, r.job(t, nil, "test //... --test_arg=--seed=2").Causes[0], "These differ: --test_arg")
	r.wantGate(t, 1)

	wantText(t, r.job(t, nil, "--retries 2 test //... --test_arg=--seed=2").Causes[0], "settings.retries=(unset)", "settings.retries=2")
	const otherGPU = "--retries 2 --simulate 2xgfx90a test //... --test_arg=--seed=2"
	wantText(t, r.job(t, nil, otherGPU).Causes[0], "class.arch=gfx942", "class.arch=gfx90a")

	t.Cleanup(func() { _ = os.Remove(filepath.Join(w.dir, "gpushard.toml")) })
	harness.WriteFiles(t, w.dir, map[string]string{"gpushard.toml": "[[test]]\nmatch = ['//:kernel_test']\ncount = 2\n"})
	explanation = r.job(t, nil, otherGPU)
	wantCauses(t, explanation, "source gpushard.toml")
	wantText(t, explanation.Causes[0], "tests[0].set.count=2")
}

// testOwnFlagsAreNotBlamed changes what gpushard adds to a test, in ways that no setting could undo.
func testOwnFlagsAreNotBlamed(t *testing.T, w *workspace) {
	r := w.newRunner(t)
	r.job(t, nil, "--gpus 0 test //:kernel_test --nocache_test_results")
	wantCauses(t, r.job(t, nil, "test //:kernel_test"), "not-uploaded earlier build's tags")

	explanation := r.job(t, nil, "test //:kernel_test --run_under=/usr/bin/env")
	wantCauses(t, explanation, "args --run_under")
	wantText(t, explanation.Causes[0], "These differ: --run_under")
	if r.last.Want(t, 0, "make the wrapper a target"); strings.Contains(r.last.Stderr, "run the tests with") {
		t.Errorf("it advises the command that is running:\n%s", r.last.Stderr)
	}
}

func TestBazelUpgrade(t *testing.T) {
	w := newWorkspace(t, harness.Bazel6)
	r := w.newRunner(t)
	r.job(t, nil, "test //... --incompatible_strict_action_env")
	w.run(t, nil, w.bazel, "clean", "--expunge").Want(t, 0)
	w.bazel = harness.Bazel(t, harness.Bazel9)
	w.env = w.env.With("GPUSHARD_BAZEL", w.bazel)
	// The second job's actions last ran two builds ago.
	for _, command := range []string{"build //:other", "test //:kernel_test"} {
		wantCauses(t, r.job(t, nil, command), "toolchain Bazel's version")
		r.wantGate(t, 0)
	}
}

func testStatusKeys(t *testing.T, w *workspace) {
	r := w.newRunner(t)
	harness.WriteFiles(t, w.dir, map[string]string{
		"BUILD":     `genrule(name = "version", outs = ["v.h"], stamp = 1, cmd = "echo > $@")`,
		"status.sh": "#!/bin/sh\necho STABLE_SAME 1\necho STABLE_RUN $RUN\n",
	})
	if err := os.Chmod(filepath.Join(w.dir, "status.sh"), 0o755); err != nil {
		t.Fatal(err)
	}
	build := "build //:version --workspace_status_command=" + filepath.Join(w.dir, "status.sh")
	r.job(t, []string{"RUN=41"}, build)
	explanation := r.job(t, []string{"RUN=42"}, build)
	wantCauses(t, explanation, "stamp status files")
	wantText(t, explanation.Causes[0], "changed: STABLE_RUN", "STABLE_RUN=41", "STABLE_RUN=42", "not STABLE_SAME", "not --nostamp")
}

func testMissingDigest(t *testing.T, w *workspace) {
	r, server := w.newRunner(t), cacheserver.StartNginx(t, cacheserver.NginxOptions{})
	build := func(content string) explain.Explanation {
		harness.WriteFiles(t, w.dir, map[string]string{"kernel.cc": content, "BUILD": `
genrule(name = "table", outs = ["t.inc"], cmd = "echo table > $@")
genrule(name = "object", srcs = [":table", "kernel.cc"], outs = ["k.o"], cmd = "cat $(SRCS) > $@")`})
		return r.job(t, nil, "build //:object --remote_cache="+server.URL)
	}
	build("one")
	if err := os.RemoveAll(filepath.Join(server.Root, "cas")); err != nil {
		t.Fatal(err)
	}
	explanation := build("two")
	r.last.Want(t, 39, "Missing digest", "(0% hit rate); top cause: evicted lost outputs")
	if targets := explanation.Causes[0].Targets; len(targets) != 1 || targets[0] != "//:table" {
		t.Errorf("the lost outputs are put down to %q", targets)
	}
	r.wantGate(t, 1)
	r.run(t, nil, w.bazel, "clean").Want(t, 0)
}

func testRefusedCredentials(t *testing.T, w *workspace) {
	r := w.newRunner(t)
	server := cacheserver.StartGRPC(t, cacheserver.GRPCOptions{Headers: map[string]string{"x-key": "open"}})
	explanation := r.job(t, nil, "build //:other --remote_retries=0 --remote_header=x-key=expired --remote_cache="+server.URL)
	wantCauses(t, explanation, "cache-error 401 unauthorized")
	wantText(t, explanation.Causes[0], "Authentication", "credentials from --remote_header", "not x-key")
}

func testAnotherCompiler(t *testing.T, w *workspace) {
	r, compiler := w.newRunner(t), filepath.Join(harness.Dir(t), "cc")
	for _, c := range []struct{ version, flag, want string }{
		{"12.2", "", ""},
		{"12.2", "", ""},
		{"14.1", "", "compiler $CC: cc 12.2, then cc 14.1"},
		{"15.0", "--remote_default_exec_properties=container-image=gcc:15", ""},
	} {
		if err := os.WriteFile(compiler, []byte("#!/bin/sh\necho cc "+c.version), 0o755); err != nil {
			t.Fatal(err)
		}
		warnings := strings.Join(r.job(t, []string{"CC=" + compiler, "CI=false"}, "build //:other "+c.flag).Warnings, "\n")
		if strings.Contains(warnings, "hits may be wrong") != (c.want != "") || !strings.Contains(warnings, c.want) {
			t.Errorf("%s %s: got the warnings %q", c.version, c.flag, warnings)
		}
	}
	r.wantGate(t, 0)
}
