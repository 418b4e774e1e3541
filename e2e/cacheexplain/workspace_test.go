// Package cacheexplain plants causes of cache misses in real Bazel builds, and checks that gpushard names them.
package cacheexplain

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/cache/explain"
)

const rules = `
def _script_test(ctx):
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, "#!/bin/sh\n" + ctx.attr.script, is_executable = True)
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles(files = ctx.files.data))]

script_test = rule(_script_test, test = True, attrs = {"data": attr.label_list(allow_files = True), "script": attr.string()})

def _tree(ctx):
    link = ctx.actions.declare_file(ctx.label.name + ".link")
    ctx.actions.symlink(output = link, target_file = ctx.file.src)
    tree = ctx.actions.declare_directory(ctx.label.name)
    ctx.actions.run_shell(
        inputs = [link],
        outputs = [tree],
        command = "cat {0} {0} > {1}/twice".format(link.path, tree.path),
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([tree]))]

tree = rule(_tree, attrs = {"src": attr.label(allow_single_file = True)})

def _compiler(ctx):
    ctx.file("BUILD", 'exports_files(["wrapper.sh"])')
    ctx.file("wrapper.sh", "#!/bin/sh\necho " + ctx.os.environ.get("GPU_TARGETS", ""))

compiler = repository_rule(_compiler, environ = ["GPU_TARGETS"])
`

// chain leads from a source through a symlink, a folder and runfiles to a test. Beside it is a target that shares nothing.
const chain = `
load("//:rules.bzl", "script_test", "tree")
genrule(name = "object", srcs = ["kernel.cc"], outs = ["kernel.o"], cmd = "rev $< > $@")
tree(name = "package", src = ":object")
script_test(name = "kernel_test", data = [":package"], script = "echo '<testsuites/>' > $XML_OUTPUT_FILE")
genrule(name = "other", outs = ["other.txt"], cmd = "echo other > $@")
`

// workspace has one Bazel server, since a new one costs as much as a dozen builds.
type workspace struct {
	dir, scratch string
	bazel        string
	env          environ.Env
	builds       int
}

func newWorkspace(t *testing.T, version string) *workspace {
	t.Helper()
	w := &workspace{dir: harness.Dir(t), scratch: harness.Dir(t), bazel: harness.Bazel(t, version)}
	w.env = harness.Env(t).With("GPUSHARD_BAZEL", w.bazel).With("GPUSHARD_SIMULATE", "2xgfx942").
		With("GPUSHARD_PROJECT", "example.com/kernels").With("GPUSHARD_BRANCH", "main")
	harness.WriteFiles(t, w.dir, map[string]string{
		"WORKSPACE":    "load(\"//:rules.bzl\", \"compiler\")\ncompiler(name = \"local_compiler\")\n",
		"MODULE.bazel": "",
		"rules.bzl":    rules,
		".bazelrc": fmt.Sprintf("startup --output_base=%s/out --max_idle_secs=300\n"+
			"startup --host_jvm_args=-XX:TieredStopAtLevel=1 --host_jvm_args=-XX:+UseSerialGC\n"+
			"build --nogenerate_json_trace_profile\n"+
			"try-import %%workspace%%/cache.bazelrc\n", w.scratch),
	})
	w.reset(t)
	t.Cleanup(func() { w.run(t, nil, w.bazel, "shutdown") })
	return w
}

func (w *workspace) reset(t *testing.T) {
	t.Helper()
	harness.WriteFiles(t, w.dir, map[string]string{"BUILD": chain, "kernel.cc": "int kernel;\n", "cache.bazelrc": ""})
}

func (w *workspace) run(t *testing.T, env []string, argv ...string) harness.Result {
	t.Helper()
	return harness.Run(t, w.dir, slices.Concat(w.env, env), argv...)
}

// job is one CI job.
type job struct {
	// command is "test" unless set.
	command    string
	flags, env []string
	files      map[string]string
}

func (j job) with(flags ...string) job {
	j.flags = slices.Concat(j.flags, flags)
	return j
}

type logged struct{ log, events string }

// dropOutputs stands for a fresh output base: with its outputs gone, each action must ask the cache.
// It keeps the analysis, which `bazel clean` would drop and which is half the cost of a build.
func (w *workspace) dropOutputs(t *testing.T) {
	t.Helper()
	trees, _ := filepath.Glob(w.scratch + "/out/execroot/*/bazel-out/*/bin")
	for i, bin := range trees {
		// Some of the folders inside are read-only, so the tree is moved and not removed.
		if err := os.Rename(filepath.Dir(bin), fmt.Sprintf("%s/dropped-%d-%d", w.scratch, w.builds, i)); err != nil {
			t.Fatal(err)
		}
	}
}

// build runs plain Bazel with no outputs, and keeps its log and events.
func (w *workspace) build(t *testing.T, format string, j job) logged {
	t.Helper()
	w.builds++
	log := filepath.Join(w.scratch, fmt.Sprintf("build-%d", w.builds))
	if j.command == "" {
		j.command = "test"
	}
	harness.WriteFiles(t, w.dir, j.files)
	w.dropOutputs(t)
	w.run(t, j.env, slices.Concat([]string{
		w.bazel, j.command, "//...", "--execution_log_" + format + "_file=" + log,
		"--build_event_json_file=" + log + ".events", "--nobuild_event_json_file_path_conversion", "--remote_retries=0",
		"--remote_download_outputs=all", // Bazel does not miss an output that it never downloaded
	}, j.flags)...).Want(t, 0)
	return logged{log, log + ".events"}
}

func (w *workspace) explain(t *testing.T, env []string, args ...string) (explanation explain.Explanation) {
	t.Helper()
	output := w.run(t, env, append([]string{"gpushard", "cache", "explain", "--json"}, args...)...).Want(t, 0).Stdout
	if err := json.Unmarshal([]byte(output), &explanation); err != nil {
		t.Fatalf("%v in\n%s", err, output)
	}
	return explanation
}

func (w *workspace) explainLogs(t *testing.T, old, now logged, args ...string) explain.Explanation {
	t.Helper()
	return w.explain(t, nil, append([]string{"--against", old.log, now.log}, args...)...)
}

func (w *workspace) explainWithEvents(t *testing.T, old, now logged, args ...string) explain.Explanation {
	t.Helper()
	return w.explainLogs(t, old, now, append(args, "--against-events", old.events, "--events", now.events)...)
}

// wantCauses demands exactly these, each as "kind subject", with the first in first place.
func wantCauses(t *testing.T, e explain.Explanation, want ...string) {
	t.Helper()
	var got []string
	for _, cause := range e.Causes {
		got = append(got, string(cause.Kind)+" "+cause.Subject)
	}
	if len(got) != len(want) || len(got) > 0 && got[0] != want[0] || !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		var text strings.Builder
		e.WriteText(&text)
		t.Fatalf("causes %q, want %q\n%s", got, want, &text)
	}
}
