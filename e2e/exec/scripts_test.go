package exec_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/result"
)

// A dozen pytest calls that each record their failure, as TransformerEngine's script has.
func TestAScriptOfPytestCalls(t *testing.T) {
	const header = "import os, time\nimport pytest\n"
	files := map[string]string{
		"gpushard.toml": "[[workaround]]\nname = 'scan'\nmatch = '*test_attention.py*'\ncases = 'TestContextParallel*'\n" +
			"env-append = { XLA_FLAGS = '--no-scan' }\nreason = 'compiler crash'\nexpires = 2099-01-01\n",
		"tests/test_attention.py": header + "class TestContextParallel:\n    def test_ring(self): assert '--no-scan' in os.environ['XLA_FLAGS']\n" +
			"class TestPlain:\n    def test_dense(self): assert os.environ['XLA_FLAGS'] == '--own'\n",
		// Each item waits for the other seven, so they pass only if they run at once.
		"tests/test_gemm.py": header + "@pytest.mark.parametrize('n', range(8))\ndef test_gemm(n):\n    open(f'logs/met-{n}', 'w').close()\n" +
			"    while sum(name.startswith('met-') for name in os.listdir('logs')) < 8: time.sleep(0.05)\n",
		"tests/test_layer.py": header + "def test_layer(): assert os.environ['RECIPE'] != os.environ.get('PLANTED')\n",
	}
	script := "#!/bin/bash\nset -x\nRET=0\nFAILED=\ntest_fail() { RET=1; FAILED=\"$FAILED $1\"; }\nmkdir -p logs\nexport XLA_FLAGS=--own\n"
	for _, name := range []string{"attention", "gemm"} {
		script += fmt.Sprintf("python3 -m pytest -v --junitxml=logs/%s.xml tests/test_%[1]s.py || test_fail %[1]s\n", name)
	}
	for n := range 10 {
		script += fmt.Sprintf("RECIPE=%d python3 -m pytest --junitxml=logs/layer-%[1]d.xml tests/test_layer.py || test_fail layer-%[1]d\n", n)
	}
	files["qa/test.sh"] = script + "if [ $RET -ne 0 ]; then echo \"Error in:$FAILED.\"; exit 1; fi\n"
	p := newProject(t, 8, files)
	harness.Run(t, p.dir, p.env.With("PLANTED", "4"), "gpushard", "exec", "--jobs-per-gpu=1", "--report-dir=report", "--", "qa/test.sh").
		Want(t, 1, "Error in: layer-4.", "20 tests", "19 passed, 1 failed", "workaround: scan: applied to 1 test")

	run, gpus := p.report(), map[int]bool{}
	for _, test := range run.Tests {
		if gpus[test.Last().GPUs[0].Index] = true; (test.Status == result.Failed) != (test.Command == 7) {
			t.Errorf("%s of command %d %s", test.Name, test.Command, test.Status)
		}
	}
	own, _ := filepath.Glob(p.path("logs/*.xml"))
	if len(run.Commands) != 12 || len(gpus) != 8 || len(own) != 12 || !strings.Contains(harness.ReadFile(t, p.path("logs/layer-4.xml")), "<failure") {
		t.Errorf("%d commands on %d GPUs wrote %q", len(run.Commands), len(gpus), own)
	}
}

// Two Bazel calls, of which the first must not end the script, as JAX's script has.
func TestAScriptOfBazelCalls(t *testing.T) {
	const flags = `--action_env=PYTHONPATH --action_env=PYTHONHASHSEED --action_env=MAKEFILES --action_env=GPUSHARD_GPUS --action_env=GPUSHARD_EXEC_CALLER --action_env=ALSO="$PATH"`
	p := newProject(t, 4, map[string]string{
		"WORKSPACE":  "",
		"script.bzl": harness.ReadFile(t, "../bazel/testdata/workspace/script.bzl"),
		"BUILD": "load(':script.bzl', 'script_test')\ngenrule(name = 'env', outs = ['env.txt'], cmd = '(env; date +%N) >$@')\n" +
			"script_test(name = 'single', script = '" + leased + "', data = [':env'])\n" +
			"script_test(name = 'bug', script = 'echo planted; exit 1')\n" +
			"script_test(name = 'multi', script = '" + leased + " | grep ,', tags = ['multiaccelerator'])\n",
		"ci.sh": "#!/bin/bash\nset -eu\nexport PATH=$PATH:/opt/own\nset +e\n" +
			"bazel test " + flags + " --test_tag_filters=-multiaccelerator //...\nfirst=$?\n" +
			"bazel test " + flags + " --test_tag_filters=multiaccelerator //...\nsecond=$?\n" +
			"bazel info server_pid >server\nif [ $first -ne 0 ] || [ $second -ne 0 ]; then exit 1; fi\n",
	})
	root := harness.Dir(t)
	harness.WriteFiles(t, p.dir, map[string]string{
		".bazelrc": "startup --output_base=" + root + "/out --max_idle_secs=300 --host_jvm_args=-XX:TieredStopAtLevel=1\nbuild --spawn_strategy=local\n",
	})
	p.env = p.env.With("PATH", filepath.Dir(harness.Bazel(t, harness.Bazel7))+":"+p.env.Get("PATH")).With("HOME", root)
	t.Cleanup(func() { p.plain("bazel shutdown") })

	ran := p.exec("./ci.sh", "--gpus=0-2").Want(t, 1)
	p.wantParts("bazel //:bug=failed //:single=passed", "bazel //:multi=passed")
	if strings.Contains(ran.Stderr, "taken over") || !strings.Contains(p.shards(), "planted") {
		t.Errorf("a call was said to be missed, or the failure's output is lost:\n%s", ran.Stderr)
	}
	if gpus := p.report().Tests[1].Last().GPUs; len(gpus) != 3 {
		t.Errorf("//:multi ran on %v, and the pool has three", gpus)
	}
	// The server is still there, and a plain Bazel finds the same key.
	built := harness.ReadFile(t, p.path("bazel-bin/env.txt"))
	p.plain(`PATH=$PATH:/opt/own; test "$(bazel info server_pid)" = "$(cat server)" && bazel build `+flags+" :env").Want(t, 0)
	if again := harness.ReadFile(t, p.path("bazel-bin/env.txt")); again != built {
		t.Errorf("under gpushard exec the action had\n%s\nand without it\n%s", built, again)
	}
	p.exec("./ci.sh", "--gpus=0-2").Want(t, 1)
	if tests := p.report().Tests; slices.ContainsFunc(tests, func(test result.Test) bool { return test.Cached != (test.Status == result.Passed) }) {
		t.Errorf("the second run did not find the first one's passes: %+v", tests)
	}
}
