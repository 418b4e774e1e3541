// Package compat_test checks that today's tools open what the last release stored, and can share a
// host with it. testdata/record made the files in testdata/b4bd07b.
package compat_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// project is a copy of the folder that the release ran in, with what it wrote.
type project struct {
	*testing.T
	dir string
	env environ.Env
}

func newProject(t *testing.T) project {
	t.Helper()
	p := project{t, harness.Dir(t), harness.LitEnv(t).With("GPUSHARD_SIMULATE", "2xgfx942")}
	for _, from := range []string{"testdata/project", "testdata/b4bd07b"} {
		if err := os.CopyFS(p.dir, os.DirFS(from)); err != nil {
			t.Fatal(err)
		}
	}
	return p
}

func (p project) run(argv ...string) harness.Result {
	p.Helper()
	return harness.Run(p, p.dir, p.env, argv...)
}

func (p project) holds(name string, texts ...string) string {
	p.Helper()
	content := harness.ReadFile(p, filepath.Join(p.dir, name))
	for _, text := range texts {
		if !strings.Contains(content, text) {
			p.Errorf("%s lacks %q:\n%s", name, text, content)
		}
	}
	return content
}

func TestHistory(t *testing.T) {
	p := newProject(t)
	p.env = p.env.With("GPUSHARD_LIT", harness.Lit(t, 19))
	// Only the stored times can put the last test alone in the first shard.
	p.run("litshim", "suite", "--gpu-plan", "history.json", "--num-shards", "2", "--run-shard", "1").Want(t, 0, "c-slow.test", "1 test in")
	p.run("litshim", "suite", "--gpu-history", "history.json", "--filter", "quick").Want(t, 0)
	p.holds("history.json", `"format_version"`, "suite :: b-fails.test", "suite :: c-slow.test", "0.511072")
}

func TestBaseline(t *testing.T) {
	p := newProject(t)
	bench := func(took string) harness.Result {
		return p.run("gpushard", "bench", "--name", "gemm", "--metric", `took (\S+ ms)`, "--baseline", "baseline.json", "--", "echo", "took", took, "ms")
	}
	bench("10").Want(t, 0)
	bench("20").Want(t, 1, "gemm")
}

func TestSweepResumes(t *testing.T) {
	p := newProject(t)
	before := p.holds("sweep.tsv")
	p.run("gpushard", "sweep", "--grid", "tile=16,32,64,8", "--metric", `took (\S+ ms)`, "--run", "./measure {tile}", "--out", "sweep.tsv").Want(t, 1)
	if measured := p.holds("measured"); measured != "8\n" {
		t.Errorf("it measured %q, want only the new configuration", measured)
	}
	p.holds("sweep.tsv", append(strings.Split(strings.TrimSpace(before), "\n")[1:], "\n8\tpassed")...)
}

func TestReportsMerge(t *testing.T) {
	p := newProject(t)
	p.run("gpushard", "report", "--merge", "--report-dir", "all", "shard-1", "shard-2").Want(t, 1, "2 passed, 1 failed", "failed: suite :: b-fails.test")
	p.holds("all/summary.json", `"problems": []`, "wrong answer")
	p.holds("all/shard-node-1.xml", "wrong answer", "<failure")

	p.run("gpushard", "run", "--report-dir", "shard-1", "--count", "0", "--", "true").Want(t, 0)
	if left, _ := filepath.Glob(filepath.Join(p.dir, "shard-1", "shard-[0-9].xml")); left != nil {
		t.Errorf("a new run left the release's files in its folder: %q", left)
	}
}

// Bazel's cache serves a test's XML, with the record in it, long after the wrapper wrote it.
func TestRecordInCachedXML(t *testing.T) {
	test, ok := junit.ReadRecord("testdata/b4bd07b/test.xml")
	if last := test.Last(); !ok || test.Name != "//:wrapped" || test.Status != result.Failed || last.Output != "wrong answer\n" || len(last.GPUs) != 1 {
		t.Errorf("got %+v, %v", test, ok)
	}
}

func TestFingerprints(t *testing.T) {
	p := newProject(t)
	p.run("gpushard", "cache", "explain", "--json", "--against", "build-2", "build-3").Want(t, 0, `"subject": "OPT"`, `"old": "2"`, `"new": "3"`)
	p.run("gpushard", "cache", "explain", "build-3").Want(t, 0, "OPT", "//:kernel")
}

func TestQuarantine(t *testing.T) {
	p := newProject(t)
	const file = "gpushard.quarantine.v1"
	p.run("gpushard", "run", "--", "true").Want(t, 0) // this makes the lease directory
	harness.WriteFiles(t, p.env.Get("GPUSHARD_LEASE_DIR"), map[string]string{file: p.holds(file)})
	if err := os.Chmod(filepath.Join(p.env.Get("GPUSHARD_LEASE_DIR"), file), 0o666); err != nil { // as it was before git kept it
		t.Fatal(err)
	}
	p.run("gpushard", "quarantine", "list").Want(t, 0, "ECC errors")
	p.run("gpushard", "run", "--gpus", "1", "--", "true").Want(t, 125, "quarantine")
}
