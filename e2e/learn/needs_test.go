package learn_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpushard/e2e/amdhost"
	"gpushard/e2e/harness"
	"gpushard/internal/engine/history"
	"gpushard/internal/result"
)

// untilSampled keeps the device open for several samples. Nothing tells a test when it has been sampled.
const untilSampled = "exec 3</dev/kfd; sleep 0.5"

// onHost moves the project to one GPU that can be measured, with one slot.
func (p *project) onHost() *project {
	p.host = amdhost.Start(p.t, amdhost.TwoHives())
	p.env = p.env.Without("GPUSHARD_SIMULATE").With("GPUSHARD_GPUS", "0").With("GPUSHARD_JOBS_PER_GPU", "1")
	return p
}

func (p *project) remembered(flags ...string) map[string]history.Entry {
	p.t.Helper()
	var list struct{ Tests []history.Entry }
	if err := json.Unmarshal([]byte(p.run(append([]string{"gpushard", "history", "--json"}, flags...)...).Want(p.t, 0).Stdout), &list); err != nil {
		p.t.Fatal(err)
	}
	entries := map[string]history.Entry{}
	for _, entry := range list.Tests {
		entries[entry.Name] = entry
	}
	return entries
}

// rewriteHistory changes what each test is remembered to have used, as a stale or hostile history would.
func (p *project) rewriteHistory(change func(name string, use *history.Use)) {
	p.rewriteTimings(func(name string, timing *history.Timing) { change(name, &timing.Uses[0]) })
}

func (p *project) rewriteTimings(change func(name string, timing *history.Timing)) {
	path := filepath.Join(p.env.Get("XDG_CACHE_HOME"), "gpushard", "lit-history.json")
	timings, err := history.Load(path)
	if err != nil {
		p.t.Fatal(err)
	}
	for name, timing := range timings {
		change(name, &timing)
		timings[name] = timing
	}
	harness.WriteFiles(p.t, "/", map[string]string{path: string(timings.Encode())})
}

func usedGPU(entry history.Entry) string {
	if entry.UsedGPU == nil {
		return "unknown"
	}
	return fmt.Sprint(*entry.UsedGPU)
}

// meet is a command that ends only when the test of the other name has started too.
func meet(own, other string) string {
	return fmt.Sprintf("touch $TOP/%s; while test -e $TOP/meet -a ! -e $TOP/%s; do sleep 0.01; done", own, other)
}

func TestATestThatUsedNoGPULeavesTheSlots(t *testing.T) {
	t.Parallel()
	p := newLitProject(t, map[string]string{
		"cpu": "RUN: " + meet("cpu", "gpu") + "; test -n \"$ROCR_VISIBLE_DEVICES\"",
		"gpu": "RUN: " + meet("gpu", "cpu") + "; " + untilSampled,
	}).onHost()
	cache := filepath.Join(p.dir, "cache")
	p.run("litshim", "--gpu-no-learn", "s").Want(t, 0)
	if known := p.remembered(); len(known) > 0 {
		t.Fatalf("--gpu-no-learn recorded %v", known)
	}
	p.run("litshim", "--gpu-cache", cache, "s").Want(t, 0)
	if known := p.remembered(); usedGPU(known["s :: cpu.t"]) != "false" || usedGPU(known["s :: gpu.t"]) != "true" || known["s :: gpu.t"].Memory != nil {
		t.Fatalf("got %+v", known)
	}
	for flags, learns := range map[string]bool{"-v": true, "--gpu-no-learn": false, "--gpu-count=1": false, "--gpu-exclusive": false, "--gpu-simulate=1xgfx942": false} {
		if list := p.run("litshim", "--gpu-dry-run", flags, "s").Want(t, 0).Stdout; strings.Contains(list, "history: it used no GPU") != learns {
			t.Errorf("with %s:\n%s", flags, list)
		}
	}

	// In a fresh container the cache is all there is. The two tests now end only if they run at once.
	p.env = p.env.With("XDG_CACHE_HOME", harness.Dir(t))
	p.remove("cpu")
	p.remove("gpu")
	p.write(map[string]string{"meet": ""})
	p.run("litshim", "--gpu-cache", cache, "--gpu-timeout=60s", "s").Want(t, 0)
	if !p.test("s :: cpu.t").Last().Spare || p.test("s :: gpu.t").Last().Spare {
		t.Errorf("got %+v", p.report().Tests)
	}
}

func TestAFirstRunLearnsFromItsOwnTests(t *testing.T) {
	t.Parallel()
	tests := map[string]string{"y": "RUN: " + meet("y", "z"), "z": "RUN: " + meet("z", "y")}
	for i := range 6 {
		tests[fmt.Sprint("a", i)] = "RUN: true"
	}
	p := newLitProject(t, tests).onHost()
	p.write(map[string]string{"meet": ""})
	p.run("litshim", "--gpu-timeout=60s", "--order=lexical", "s").Want(t, 0)
}

func TestAStaleHistoryCostsOneRetry(t *testing.T) {
	t.Parallel()
	// Each fails for want of memory if the other is on the GPU. Their first attempts wait for each other.
	crowded := func(own, other string) string {
		return "RUN: exec 3</dev/kfd; touch $TOP/on-" + own + "; " + meet(own, other) + "; test -e $TOP/on-" + other + " && full=1; sleep 0.5; rm $TOP/on-" + own +
			"; test -z \"$full\" || { echo hipErrorOutOfMemory; false; }"
	}
	p := newLitProject(t, map[string]string{"a": crowded("a", "b"), "b": crowded("b", "a")}).onHost()
	p.run("litshim", "s").Want(t, 0)
	p.rewriteHistory(func(_ string, use *history.Use) { use.OnGPU, use.OffGPU = 0, time.Now().UnixMilli() })
	p.remove("a")
	p.remove("b")
	p.write(map[string]string{"meet": ""})
	p.run("litshim", "--gpu-timeout=60s", "s").Want(t, 0, "retrying alone on a GPU")
	p.remove("meet")
	if out := p.run("litshim", "s").Want(t, 0); strings.Contains(out.Stderr, "retrying") || p.remembered()["s :: a.t"].Flaky != 0 {
		t.Errorf("the third run has not recovered:\n%s", out.Stderr)
	}
}

func overlap(a, b result.Attempt) bool { return a.Start.Before(b.End) && b.Start.Before(a.End) }

func TestLargeTestsAreKeptApartWhateverTheirSize(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*history.Use){
		"GPU memory":  func(use *history.Use) { use.Memory = 1<<64 - 1 },
		"host memory": func(use *history.Use) { use.HostMemory = 1<<64 - 1 },
	} {
		p := newLitProject(t, map[string]string{"a": "RUN: " + untilSampled, "b": "RUN: " + untilSampled}).onHost()
		p.env = p.env.With("GPUSHARD_JOBS_PER_GPU", "2")
		p.run("litshim", "s").Want(t, 0)
		p.rewriteHistory(func(_ string, use *history.Use) { change(use) })
		p.run("litshim", "--gpu-dry-run", "s").Want(t, 0, "history: it used", name)
		p.run("litshim", "s").Want(t, 0)
		if overlap(p.test("s :: a.t").Last(), p.test("s :: b.t").Last()) {
			t.Errorf("two tests that each need all the %s ran at once", name)
		}
	}
}

func TestCtestAndPytestAreMeasured(t *testing.T) {
	t.Parallel()
	p := newProject(t, harness.PytestEnv(t, 8)).onHost()
	p.write(map[string]string{
		"CTestTestfile.cmake": "add_test(cpu true)\nadd_test(gpu sh -c \"" + strings.ReplaceAll(untilSampled, ";", " &&") + "\")\n",
		"test_a.py":           "import time\ndef test_big():\n    held = b'x' * (64 << 20)\n    time.sleep(1)\n",
	})
	p.run("gpushard", "ctest", "--ctest", harness.Ctest(t, "3.25")).Want(t, 0)
	p.run("gpushard", "pytest").Want(t, 0)
	known := p.remembered()
	item := known["test_a.py::test_big"]
	if got := []string{usedGPU(known["cpu"]), usedGPU(known["gpu"]), usedGPU(item)}; !slices.Equal(got, []string{"false", "true", "unknown"}) {
		t.Errorf("got %v", got)
	}
	if item.HostMemory == nil || *item.HostMemory < 64<<20 {
		t.Errorf("got %+v", item)
	}
	p.run("gpushard", "ctest", "--ctest", harness.Ctest(t, "3.25"), "-j4").Want(t, 0)
	if !p.test("cpu").Last().Spare {
		t.Error("ctest's test without a GPU took a slot")
	}
}

func TestLitRulesSelectByFeatureAndByCommand(t *testing.T) {
	t.Parallel()
	p := newLitProject(t, map[string]string{
		"requires": "REQUIRES: shell, (amdgpu || nvptx)\nRUN: true", "negated": "REQUIRES: !(amdgpu && x)\nRUN: true",
		"runs": "RUN: echo | mlir-runner \\\nRUN:   --gpu", "mentions": "RUN: true\nCHECK: mlir-runner --gpu",
	})
	p.write(map[string]string{
		"s/lit.local.cfg": "config.available_features |= {'shell', 'amdgpu'}\n",
		"gpushard.toml":   "count = 0\n[[test]]\ntags = ['amdgpu']\ncount = 1\n[[test]]\nrun = 'mlir-runner --gpu'\ncount = 2\n",
	})
	for _, version := range []int{14, 22} {
		var list struct{ Tests []struct{ Name, Gets string } }
		out := p.run("litshim", "--gpu-lit", harness.Lit(t, version), "--gpu-dry-run", "--gpu-json", "--gpu-jobs=1", "--order=lexical", "s").Want(t, 0)
		const want = "[{s :: mentions.t no GPU} {s :: negated.t no GPU} {s :: requires.t a whole GPU} {s :: runs.t 2 whole GPUs}]"
		if err := json.Unmarshal([]byte(out.Stdout), &list); err != nil || fmt.Sprint(list.Tests) != want {
			t.Errorf("lit %d: got %v, %v", version, list.Tests, err)
		}
	}
}
