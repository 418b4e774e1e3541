package report_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/report"
	"gpushard/internal/result"
)

var suite = []string{"a", "b", "c\xff"}

// shard is one of three runs of the suite, on GPU 0 of a host.
func shard(number int, host, gpuID string, names ...string) result.Run {
	gpu := result.GPU{ID: gpuID, Arch: "gfx942"}
	run := result.Run{
		Tool: "lit", Host: host, Pool: []result.GPU{gpu}, JobsPerGPU: 1,
		Part:        &result.Part{Number: number, Of: 3, SuiteSize: len(suite), SuiteDigest: result.SuiteDigest(suite)},
		Workarounds: []result.Workaround{{Name: "w", Uses: 1}},
	}
	for _, name := range names {
		test := ran(name, result.Passed, 0, 1)
		test.Attempts[0].GPUs = []result.GPU{gpu}
		test.Attempts[0].FrameworkXML = []byte(`<testsuite name="s"><testcase name="x"/></testsuite>`)
		run.Tests = append(run.Tests, test)
	}
	return run
}

func folders(t *testing.T, runs ...result.Run) (dirs []string) {
	t.Helper()
	for _, run := range runs {
		dirs = append(dirs, mustWrite(t, t.TempDir(), run))
	}
	return dirs
}

func TestMergeKeepsGPUsApart(t *testing.T) {
	const a, b, c = "a: s", "b: s", "c\uFFFD: s"
	for name, test := range map[string]struct {
		hosts, ids [3]string
		machines   [3]string
		simulated  string
		want       map[string][]string
	}{
		"hosts":                    {[3]string{"m", "n", "../n"}, [3]string{"x", "x", "x"}, [3]string{}, "", map[string][]string{"shard-m-0.xml": {a}, "shard-n-0.xml": {b}, "shard-.._n-0.xml": {c}}},
		"allocations":              {[3]string{"n", "n", "n"}, [3]string{"x", "y", "x"}, [3]string{}, "", map[string][]string{"shard-n-0.xml": {a, c}, "shard-n.2-0.xml": {b}}},
		"one simulated host":       {[3]string{"n", "n", "n"}, [3]string{"x", "x", "x"}, [3]string{"1", "1", "1"}, "1xgfx942", map[string][]string{"shard-n-0.xml": {a, b, c}}},
		"two hosts of one name":    {[3]string{"n", "n", "n"}, [3]string{"x", "x", "x"}, [3]string{"1", "2", "1"}, "", map[string][]string{"shard-n-0.xml": {a, c}, "shard-n.2-0.xml": {b}}},
		"one UUID after a restart": {[3]string{"n", "n", "n"}, [3]string{"GPU-1", "GPU-1", "GPU-1"}, [3]string{"1", "2", "2"}, "", map[string][]string{"shard-n-0.xml": {a, b, c}}},
	} {
		t.Run(name, func(t *testing.T) {
			var dirs []string
			for i := range suite {
				run := shard(i+1, test.hosts[i], test.ids[i], suite[i])
				run.Simulated, run.HostID = test.simulated, test.machines[i]
				dirs = append(dirs, folders(t, run)...)
			}
			out := t.TempDir()
			merged, err := report.Merge(out, dirs)
			if err != nil || len(merged.MergeProblems()) > 0 {
				t.Fatal(err, merged.MergeProblems())
			}
			if len(merged.Pool) != len(test.want) || merged.Workarounds[0].Uses != 3 || merged.Simulated != test.simulated {
				t.Errorf("merged into %+v", merged)
			}
			test.want["summary.json"], test.want["index.html"] = nil, nil
			if diff := cmp.Diff(test.want, contents(t, out)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestMergeFindsWhatIsMissingOrDoubled(t *testing.T) {
	one, two, three := shard(1, "n", "x", "a"), shard(2, "n", "x", "b"), shard(3, "n", "x", suite[2])
	otherSuite, stopped := shard(3, "n", "x", suite[2]), shard(2, "n", "x", "b")
	otherSuite.Part.SuiteDigest = "other"
	stopped.Interrupted, stopped.Tests[0].Status = true, result.NotRun
	unbuilt := shard(2, "n", "x", "b")
	unbuilt.Tests[0].Status = result.NotRun
	damaged := folders(t, one, two, three)
	if err := os.Remove(filepath.Join(damaged[1], "shard-0.xml")); err != nil {
		t.Fatal(err)
	}
	for want, dirs := range map[string][]string{
		"shard 2 of 3 is missing":          folders(t, one, three),
		"shards 2 to 3 of 3 are missing":   folders(t, one),
		"shard 1 of 3 is doubled":          folders(t, one, one, two, three),
		"1 test doubled: a (in ":           folders(t, one, shard(2, "n", "x", "a", "b"), three),
		"missing 1 of the suite's 3 tests": folders(t, one, shard(2, "n", "x"), three),
		"not exactly the suite's 3":        folders(t, one, shard(2, "n", "x", "z"), three),
		"another list of tests":            folders(t, one, two, otherSuite),
		"claims to be shard 4 of 3":        folders(t, one, two, three, shard(4, "n", "x")),
		"cut short with 1 test not run: b": folders(t, one, stopped, three),
		"ended with 1 test not run: b":     folders(t, one, unbuilt, three),
		"its run did not finish":           append(folders(t, one, three), t.TempDir()),
		"lacks the cases of 1 test: b":     damaged,
	} {
		out := t.TempDir()
		merged, err := report.Merge(out, dirs)
		if err != nil || !strings.Contains(strings.Join(merged.MergeProblems(), "\n"), want) {
			t.Fatalf("got %v, %q, want %q", err, merged.MergeProblems(), want)
		}
		for _, name := range []string{"shard-none.xml", report.SummaryFile, report.PageFile} {
			if !strings.Contains(read(t, out, name), want) {
				t.Errorf("%s does not say %q", name, want)
			}
		}
	}
}

func TestMergeRefusesBadInput(t *testing.T) {
	good, merged, out := folders(t, shard(1, "n", "x", "a"))[0], t.TempDir(), mustWrite(t, t.TempDir(), mixedRun())
	if _, err := report.Merge(merged, []string{good}); err != nil {
		t.Fatal(err)
	}
	before := read(t, out, report.SummaryFile)
	for want, dirs := range map[string][]string{
		"nothing to merge":            nil,
		"so no run finished":          {t.TempDir()},
		"no such file":                {good, filepath.Join(good, "typo")},
		"is not a folder":             {filepath.Join(good, report.SummaryFile)},
		"both merged and overwritten": {good, out + "/."},
		"itself a merged report":      {merged},
	} {
		if _, err := report.Merge(out, dirs); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if read(t, out, report.SummaryFile) != before {
		t.Error("a refused merge changed the report folder")
	}
}

func TestMergeChecksThatShardsRanTheSameCommand(t *testing.T) {
	const first = "litshim --run-shard 1 -j4 --gpu-report-dir=r/1 --xunit-xml-output one.xml -Darch=gfx942 /scratch/1/test"
	for other, same := range map[string]bool{
		"/opt/litshim -Darch=gfx942 --run-shard=2 -j 8 --gpus 2,3 -v /scratch/2/test": true,
		"": true, // an earlier release recorded none
		"litshim --run-shard 2 -Darch=gfx90a /scratch/1/test":                          false,
		"litshim --run-shard 2 -o 2.json -o cache_dir=2 -Darch=gfx942 /scratch/1/test": true,
		"litshim --run-shard 2 -o xfail_strict=true -Darch=gfx942 /scratch/1/test":     false,
		"litshim --run-shard 2 /scratch/1/test":                                        false,
		"litshim --run-shard 2 -Darch=gfx942 /scratch/1/other":                         false,
	} {
		runs := []result.Run{shard(1, "n", "x", "a"), shard(2, "n", "x", "b"), shard(3, "n", "x", suite[2])}
		runs[0].Command, runs[2].Command = strings.Fields(first), strings.Fields(other)
		merged, err := report.Merge(t.TempDir(), folders(t, runs...))
		if problems := strings.Join(merged.MergeProblems(), "\n"); err != nil || same != (problems == "") || !same && !strings.Contains(problems, other) {
			t.Errorf("%q: got %v, %q", other, err, problems)
		}
	}
	one, two := shard(1, "n", "x", "a"), shard(2, "n", "x", "b")
	one.Commit, two.Commit = "0123", "4567"
	merged, _ := report.Merge(t.TempDir(), folders(t, one, two, shard(3, "n", "x", suite[2])))
	if problems := merged.MergeProblems(); len(problems) != 1 || !strings.Contains(problems[0], "same commit") {
		t.Errorf("got %q", problems)
	}
}

func TestMergeFailsATestOfUnknownStatus(t *testing.T) {
	run := shard(1, "n", "x", "a")
	run.Part = nil
	dir, out := folders(t, run)[0], t.TempDir()
	put(t, dir, report.SummaryFile, strings.ReplaceAll(read(t, dir, report.SummaryFile), `"status": "passed"`, `"status": "exploded"`))
	merged, err := report.Merge(out, []string{dir})
	if err != nil || merged.Totals.Failures != 1 {
		t.Fatalf("%v, %+v", err, merged.Tests)
	}
	if xml := read(t, out, "shard-n-0.xml"); !strings.Contains(xml, "<error") || !strings.Contains(xml, "exploded") {
		t.Errorf("the XML is greener than the verdict:\n%s", xml)
	}
}
