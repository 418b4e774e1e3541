package rules_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/e2e/harness"
	"gpushard/internal/report"
	"gpushard/internal/result"
)

// TestConsumer uses the archive as a WORKSPACE repository under Bazel 6 and 7, and as a module under 9.
func TestConsumer(t *testing.T) {
	archive := release(t, harness.Root(t), os.Environ())
	for _, version := range harness.BazelVersions {
		t.Run(version, func(t *testing.T) {
			c := newConsumer(t, archive, version)
			t.Run("tests run with no flag", c.runsWithNoFlag)
			t.Run("remote properties are the test's alone", c.setsRemoteProperties)
			t.Run("wrong attributes", c.refusesWrongAttributes)
			t.Run("the prebuilt wrapper", c.wrapsWithThePrebuiltBinary)
			t.Run("a runner carries its settings", c.runnerCarriesItsSettings)
			t.Run("lit", c.cachesEachLitFile)
			t.Run("the front end", c.needsReachTheFrontEnd)
			t.Run("Bazel holds tests back", c.schedulerHoldsTestsBack)
			if version == harness.Bazel6 {
				t.Run("C++", c.runsCxx)
			}
			if version == harness.Bazel9 {
				t.Run("the test's platform constraints", c.keepsPlatformConstraints)
			}
		})
	}
}

func (c *consumer) runsWithNoFlag(t *testing.T) {
	c.bazel(t, "test //needs:all").Want(t, 0,
		"//needs:pair: GPUs [] GPUSHARD_TEST_COUNT=2\n",
		"GPUSHARD_TEST_ARCH=gfx90a GPUSHARD_TEST_EXCLUSIVE=true GPUSHARD_TEST_MEMORY=1.5GiB\n",
		"shard 0, small: --house hello [two words] made --mine --house\n", "shard 1, small:", "python ran", "7 tests pass")
	c.bazel(t, "test //needs:all --test_tag_filters=house").Want(t, 0, "//needs:attributes", "1 test passes")
}

func (c *consumer) setsRemoteProperties(t *testing.T) {
	type action struct {
		Mnemonic, ActionKey string
		ExecutionInfo       []struct{ Key, Value string }
	}
	actions := func(mnemonic, target string) []action {
		var graph struct{ Actions []action }
		out := c.bazel(t, "aquery --output=jsonproto", fmt.Sprintf("mnemonic(%s, %s)", mnemonic, target))
		if err := json.Unmarshal([]byte(out.Want(t, 0).Stdout), &graph); err != nil || len(graph.Actions) == 0 {
			t.Fatalf("no %s action for %s: %v", mnemonic, target, err)
		}
		return graph.Actions
	}
	var got []string
	for _, test := range actions("TestRunner", "set(//needs:one //needs:picky //needs:every //needs:none //needs:attributes)") {
		var properties []string
		for _, property := range test.ExecutionInfo {
			properties = append(properties, property.Key+"="+property.Value)
		}
		got = append(got, strings.Join(slices.Sorted(slices.Values(properties)), " "))
	}
	for _, want := range []string{"gpu-arch=gfx90a gpu-count=1 gpu-exclusive=true gpu-memory=1.5GiB", "gpu_count=all", "gpu-count=mine", "gpu-count=1 pool=nightly"} {
		if !slices.ContainsFunc(got, func(properties string) bool { return strings.Contains(properties, want) }) {
			t.Errorf("no test has %s: %q", want, got)
		}
	}

	before := actions("Compile", "//needs:pair.actual")
	c.edit(t, "needs/BUILD.bazel", "gpus = 2,", `gpus = 3, arch = "sm_90",`)
	after := actions("Compile", "//needs:pair.actual")
	c.edit(t, "needs/BUILD.bazel", `gpus = 3, arch = "sm_90",`, "gpus = 2,")
	if diff := cmp.Diff(before, after); diff != "" || len(after[0].ExecutionInfo) > 0 {
		t.Errorf("the needs reached the compile: %+v\n%s", after, diff)
	}
}

func (c *consumer) keepsPlatformConstraints(t *testing.T) {
	harness.WriteFiles(t, c.dir, map[string]string{"worker/BUILD": `load("@gpushard//rules:defs.bzl", "gpu_test")
load("//:script.bzl", "script_test")
constraint_setting(name = "accelerator")
constraint_value(name = "gpu", constraint_setting = ":accelerator")
gpu_test(name = "t", rule = script_test, exec_group_compatible_with = {"test": [":gpu"]})
`})
	c.bazel(t, "query --output=build //worker:t").Want(t, 0, `exec_group_compatible_with = {"test": ["//worker:gpu"]}`)
}

func (c *consumer) refusesWrongAttributes(t *testing.T) {
	const test, suite = `gpu_test(name = "t", rule = script_test, `, `lit_test_suite(name = "t", `
	files := map[string]string{}
	var want []string
	for i, wrong := range []struct{ call, message string }{
		{test + `gpus = -1)`, `'gpus' must be a number from 0 to 1024, or "all", not -1`},
		{test + `gpus = "2")`, `'gpus' must be`},
		{test + `gpus = select({"//conditions:default": 2}))`, `'gpus' must be`},
		{test + `gpu_memory = 20)`, `'gpu_memory' must be a size`},
		{test + `gpu_memory = "20")`, `'gpu_memory' must be a size`},
		{test + `gpu_memory = "0GiB")`, `'gpu_memory' must be a size`},
		{test + `exclusive = "yes")`, `'exclusive' must be True or False`},
		{test + `arch = ["gfx942"])`, `'arch' must be one architecture`},
		{test + `gpus = 0, exclusive = True)`, `'exclusive' means nothing with gpus = 0`},
		{test + `gpus = 1, env = {"GPUSHARD_TEST_COUNT": "2"})`, `'env' sets GPUSHARD_TEST_COUNT`},
		{test + `tags = ["resources:gpu:2"])`, `'tags' holds a resources:gpu tag`},
		{test + `remote_properties = {"count": "n"})`, `'remote_properties' must be a dict`},
		{`gpu_test(name = "t", rule = "cc_test")`, `'rule' must be a test rule`},
		{`gpu_test(name = "t", rule = test_suite)`, `'rule' must declare one test`},
		{`gpu_test(name = "t", rule = twin_test)`, `'rule' must declare one test under the name it is given, but declared t.actual, t.actual_gpu`},
		{`gpu_test(name = "t", rule = tagless_test)`, `'rule' must pass on its tags`},
		{suite + `srcs = ["a.mlir"], lit = "lit", shard_count = 2)`, `'shard_count' would run each file once for each shard`},
		{suite + `srcs = ["a.mlir"], lit = "lit", suffix = "")`, `'suffix' must be text`},
		{suite + `srcs = [], lit = "lit")`, `'srcs' must be a list`},
		{suite + `srcs = ["a.mlir"], lit = ["lit"])`, `'lit' must be one label`},
		{suite + `srcs = ["a.mlir"], lit = "lit", tools = "FileCheck")`, `'tools' must be a list`},
		{suite + `srcs = ["a.mlir"], lit = "lit", gpu_memory = "much")`, `'gpu_memory' must be a size`},
		{`gpushard_runner(name = "t")`, ``},
	} {
		files[fmt.Sprintf("wrong/%d/BUILD", i)] = `load("@gpushard//rules:defs.bzl", "gpu_test", "gpushard_runner", "lit_test_suite")
load("//:script.bzl", "script_test", "tagless_test", "twin_test")
` + wrong.call
		if wrong.message != "" {
			want = append(want, fmt.Sprintf("//wrong/%d:t: attribute %s", i, wrong.message))
		}
	}
	harness.WriteFiles(t, c.dir, files)
	// A query only loads.
	c.bazel(t, "query --keep_going //wrong/...").Want(t, 3, append(want, "mandatory attribute 'settings'")...)
}

func (c *consumer) wrapsWithThePrebuiltBinary(t *testing.T) {
	c.bazel(t, "test //needs:every --run_under=@gpushard//tools/gpushard --test_env=GPUSHARD_SIMULATE=3xgfx942").Want(t, 0, "GPUs [0,1,2]")
	c.bazel(t, "run @gpushard//tools/litshim -- --gpu-help").Want(t, 0, "--gpu-exec")
}

func (c *consumer) runnerCarriesItsSettings(t *testing.T) {
	const line = "test //needs:every --run_under=//:gpushard"
	c.bazel(t, line).Want(t, 0, "GPUs [0,1,2,3]")
	c.bazel(t, line).Want(t, 0, "(cached) PASSED")
	c.edit(t, "runner.toml", "4x", "2x")
	c.bazel(t, line).Want(t, 0, "GPUs [0,1]", "Executed 1 out of 1")
	c.edit(t, "runner.toml", "2x", "4x")
}

func (c *consumer) cachesEachLitFile(t *testing.T) {
	// The oldest lit follows links back to the source tree.
	lit := harness.Tool(t, "lit")
	if c.version == harness.Bazel7 {
		lit = harness.Tool(t, "/usr/lib/llvm-14/build/utils/lit/lit.py")
	}
	c.link(t, "lit/installed/lit", lit)
	c.link(t, "lit/installed/FileCheck", harness.Tool(t, "FileCheck-19"))

	const line = "test //lit:suite --run_under=//:gpushard"
	c.bazel(t, line).Want(t, 0, "PASS: consumer :: pinned.mlir", "PASS: consumer :: sub/local.mlir", "Executed 2 out of 2")
	xml := harness.ReadFile(t, filepath.Join(c.dir, "bazel-testlogs/lit/pinned.mlir.test/test.xml"))
	if !strings.Contains(xml, `name="pinned.mlir"`) || !strings.Contains(xml, "gfx90a") {
		t.Errorf("the XML lacks lit's case or the GPU:\n%s", xml)
	}
	c.bazel(t, "query tests(//lit:again)").Want(t, 0, "//lit:pinned.mlir.again")
	c.edit(t, "lit/sub/local.mlir", "CHECK: hello", "CHECK: goodbye")
	c.bazel(t, line).Want(t, 3, "FAIL: consumer :: sub/local.mlir", "expected string not found", "Executed 1 out of 2")
}

func (c *consumer) needsReachTheFrontEnd(t *testing.T) {
	c.gpushard(t, "test //needs:all --run_under=//:gpushard").Want(t, 2, "add --settings "+filepath.Join(c.dir, "runner.toml"))
	c.gpushard(t, "--settings runner.toml --gpus 1,3 test //needs:all --run_under=//:gpushard").
		Want(t, 0, "replacing --run_under=//:gpushard", "//needs:none: GPUs []", "//needs:pair: GPUs [1,3]", "//needs:every: GPUs [1,3]")
	// Only the test of every GPU depends on how many there are.
	c.gpushard(t, "--settings runner.toml test //needs:all").Want(t, 0, "//needs:every: GPUs [0,1,2,3]")
	for _, test := range c.report(t) {
		if test.Cached == (test.Name == "//needs:every") {
			t.Errorf("on a larger pool, cached is %t for %s", test.Cached, test.Name)
		}
	}
}

// schedulerHoldsTestsBack counts wrappers, not leases: one that Bazel starts too soon waits inside its timeout.
func (c *consumer) schedulerHoldsTestsBack(t *testing.T) {
	cases := []struct {
		target, gpus string
		want         int
	}{{"pair", "0-3", 2}, {"exclusive", "0-2", 3}, {"memory", "0-1", 4}}
	if c.version == harness.Bazel6 {
		cases[0].want, cases = 1, cases[:1]
	}
	for _, q := range cases {
		c.gpushard(t, fmt.Sprintf("--gpus %s test //queue:%s --test_env=SIZE=%d --runs_per_test=%d", q.gpus, q.target, q.want, q.want+2)).Want(t, 0)
		tests, most := c.report(t), 0
		for _, test := range tests {
			moment := test.Last().Queued
			alive := slices.DeleteFunc(slices.Clone(tests), func(other result.Test) bool {
				return other.Last().Queued.After(moment) || other.Last().End.Before(moment)
			})
			most = max(most, len(alive))
		}
		if most != q.want {
			t.Errorf("%s on GPUs %s: Bazel started %d at once, want %d", q.target, q.gpus, most, q.want)
		}
	}
}

func (c *consumer) report(t *testing.T) []result.Test {
	t.Helper()
	run, err := report.Load(filepath.Join(c.root, "reports"))
	if err != nil || len(run.Tests) == 0 {
		t.Fatalf("no test is in the report: %v", err)
	}
	return run.Tests
}

func (c *consumer) runsCxx(t *testing.T) {
	harness.Tool(t, "gcc")
	// Bazel 6 would download these two, only to be handed its own rules back.
	flags := []string{"--repo_env=BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN=0"}
	for language, rules := range map[string]string{"cc": "cc_library cc_toolchain cc_toolchain_suite", "java": "java_import java_runtime java_toolchain"} {
		defs, dir := "", filepath.Join(c.root, "rules_"+language)
		for rule := range strings.FieldsSeq(rules) {
			defs += fmt.Sprintf("%s = native.%[1]s\n", rule)
		}
		harness.WriteFiles(t, dir, map[string]string{"WORKSPACE": "", language + "/BUILD": "", language + "/defs.bzl": defs})
		flags = append(flags, "--override_repository=rules_"+language+"="+dir)
	}
	c.bazel(t, "test //cc:all --run_under=//:gpushard", flags...).Want(t, 0, "C++ has GPUs ")
}
