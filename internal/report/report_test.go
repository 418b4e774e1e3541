package report_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/base/environ"
	"gpushard/internal/report"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

func at(second float64) time.Time {
	return time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(second * float64(time.Second)))
}

func gpus(indices ...int) (list []result.GPU) {
	for _, i := range indices {
		list = append(list, result.GPU{Index: i, ID: fmt.Sprint("id", i), Arch: "gfx942"})
	}
	return list
}

func ran(name string, status result.Status, from, to float64, indices ...int) result.Test {
	attempt := result.Attempt{Status: status, GPUs: gpus(indices...), Queued: at(from), Start: at(from), End: at(to)}
	return result.Test{Name: name, Status: status, Attempts: []result.Attempt{attempt}}
}

func mixedRun() result.Run {
	flaky, cached := ran("flaky", result.Failed, 0, 1, 2), ran("cached", result.Passed, -900, -800, 0)
	flaky.Attempts[0].Message, flaky.Attempts[0].Output = "GPU Hang", "trace"
	flaky.Status, flaky.Attempts = result.Flaky, append(flaky.Attempts, ran("", result.Passed, 1, 2, 1).Attempts...)
	cached.Cached = true
	return result.Run{
		Tool: "bazel", Host: "node", Simulated: "4xgfx942", Pool: gpus(0, 1, 2, 3), JobsPerGPU: 2, Start: at(0), End: at(10),
		Tests: []result.Test{
			ran("a", result.Passed, 0, 4, 0), ran("b\x1b[2J", result.Crashed, 2, 5, 0), ran("pair", result.Passed, 6, 8, 1, 0),
			flaky, cached, ran("cpu", result.Passed, 0, 9),
			{Name: "left", Status: result.NotRun},
		},
		Workarounds: []result.Workaround{{Name: "old", Reason: "bug", Expires: "2020-01-01", Expired: true}},
		Quarantined: []result.Quarantine{{GPU: gpus(2)[0], Evidence: "ECC errors", Until: at(3600)}},
	}
}

func mustWrite(t *testing.T, dir string, run result.Run) string {
	t.Helper()
	if err := report.Write(dir, run); err != nil {
		t.Fatal(err)
	}
	return dir
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func put(t *testing.T, dir, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// contents maps each file of a folder to the suites in it.
func contents(t *testing.T, dir string) map[string][]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	files := map[string][]string{}
	for _, entry := range entries {
		suites, _ := junit.Parse([]byte(read(t, dir, entry.Name())))
		files[entry.Name()] = nil
		for _, suite := range suites {
			files[entry.Name()] = append(files[entry.Name()], suite.Name)
		}
	}
	return files
}

func TestWritePutsEachTestInOneShardAndMarksSimulation(t *testing.T) {
	dir := mustWrite(t, filepath.Join(t.TempDir(), "new", "folder"), mixedRun())
	want := map[string][]string{
		"shard-0.xml": {"a", "b"}, "shard-1.xml": {"pair", "flaky"}, "shard-2.xml": nil,
		"shard-none.xml": {"cached", "cpu", "left"}, "summary.json": nil, "index.html": nil,
	}
	if diff := cmp.Diff(want, contents(t, dir)); diff != "" {
		t.Error(diff)
	}
	for name := range want {
		if text := read(t, dir, name); !strings.Contains(text, "simulated") || !strings.Contains(text, "4xgfx942") {
			t.Errorf("%s is not marked as simulated", name)
		}
	}
	if none := read(t, dir, "shard-none.xml"); strings.Contains(none, "gpushard.gpu") {
		t.Errorf("shard-none.xml names a GPU:\n%s", none)
	}
}

func TestLoad(t *testing.T) {
	want := mixedRun()
	dir := mustWrite(t, t.TempDir(), want)
	want.Tests[4].Attempts[0].GPUs = nil // it was cached
	got, err := report.Load(dir)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	for content, message := range map[string]string{
		`{"format_version": 2, "tests": 5}`: "upgrade gpushard", `{"format_version": 1, "te`: "damaged", `{}`: "not written by gpushard",
		`{"format_version": 1}`: "no list of tests",
	} {
		put(t, dir, report.SummaryFile, content)
		if _, err := report.Load(dir); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%s: got %v, want %q", content, err, message)
		}
	}
}

func TestWriteRemovesOnlyItsOwnStaleFiles(t *testing.T) {
	dir := mustWrite(t, t.TempDir(), mixedRun())
	put(t, dir, "shard-7.xml", `<testsuite name="mine"><testcase name="x"/></testsuite>`)
	put(t, dir, "shard-1-kept.xml", read(t, dir, "shard-1.xml"))
	put(t, dir, "notes.txt", "mine")
	mustWrite(t, dir, result.Run{Tests: []result.Test{ran("new", result.Passed, 0, 1, 3)}})
	want := map[string][]string{
		"shard-3.xml": {"new"}, "summary.json": nil, "index.html": nil,
		"shard-7.xml": {"mine"}, "shard-1-kept.xml": {"pair", "flaky"}, "notes.txt": nil,
	}
	if diff := cmp.Diff(want, contents(t, dir)); diff != "" {
		t.Error(diff)
	}
}

func TestShardsFitByTrimmingPassingOutput(t *testing.T) {
	var run result.Run
	output := "first" + strings.Repeat("x", 60<<10) + "last"
	for i := range 520 {
		run.Tests = append(run.Tests, ran(fmt.Sprint(i), result.Passed, 0, 1, 0))
		run.Tests[i].Attempts[0].Output = output
	}
	run.Tests[0].Status, run.Tests[0].Attempts[0].Status = result.Failed, result.Failed
	shard := read(t, mustWrite(t, t.TempDir(), run), "shard-0.xml")
	if whole, ends := strings.Count(shard, output), strings.Count(shard, "xlast"); len(shard) > 30e6 || whole != 1 || ends != 520 {
		t.Errorf("%d bytes with %d whole outputs and %d ends, want under 30 MB, 1 and 520", len(shard), whole, ends)
	}
}

func TestAShardOfManyTestsKeepsEachAndItsFailuresOutput(t *testing.T) {
	const tests = 3000
	var run result.Run
	output := "first" + strings.Repeat("x", 12<<10) + "last"
	for i := range tests {
		run.Tests = append(run.Tests, ran(fmt.Sprint(i), result.Passed, 0, 1, 0))
		if run.Tests[i].Attempts[0].Output = output; i == 0 || i == tests-1 {
			run.Tests[i].Status, run.Tests[i].Attempts[0].Status = result.Failed, result.Failed
		}
	}
	shard := read(t, mustWrite(t, t.TempDir(), run), "shard-0.xml")
	if whole, ends := strings.Count(shard, output), strings.Count(shard, "xlast"); len(shard) > 30e6 || whole != 2 || ends != tests {
		t.Errorf("%d bytes with %d whole outputs and %d ends, want under 30 MB, 2 and %d", len(shard), whole, ends, tests)
	}
	if !strings.Contains(shard, `tests="3000" failures="2"`) {
		t.Errorf("the totals are wrong: %.300s", shard)
	}
}

func TestDefaultDir(t *testing.T) {
	dirFor := func(workspace string, env ...string) string {
		dir, _ := report.DefaultDir(environ.Env(env), workspace, "lit")
		return dir
	}
	if dir := dirFor("/a/xla", "HOME=/h", "XDG_CACHE_HOME=relative"); !strings.HasPrefix(dir, "/h/.cache/gpushard/reports/xla-") {
		t.Errorf("under HOME: %q", dir)
	}
	a, b := dirFor("/a/xla", "XDG_CACHE_HOME=/c"), dirFor("/b/xla", "XDG_CACHE_HOME=/c")
	if a == b || !strings.HasPrefix(a, "/c/gpushard/") || a != dirFor("/a/xla/", "XDG_CACHE_HOME=/c") {
		t.Errorf("two checkouts got %q and %q", a, b)
	}
	if _, err := report.DefaultDir(nil, "/a", "lit"); err == nil {
		t.Error("no error without a home")
	}
}
