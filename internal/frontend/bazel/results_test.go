package bazel

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/format/bep"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

func TestEveryTestOfARealBuildHasARecord(t *testing.T) {
	build, err := bep.ReadFile("../../format/bep/testdata/bazel7.json")
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]result.Status{}
	for _, test := range Tests(build) {
		got[test.Name] = test.Status
	}
	want := map[string]result.Status{
		"//:ok": result.Passed, "//:sharded (shard 1 of 2)": result.Passed, "//:sharded (shard 2 of 2)": result.Passed,
		"//:bad": result.Failed, "//:infra": result.Failed, "//:broken": result.Failed, "//:noanalysis": result.Failed,
		"//:incompatible": result.Skipped,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestBazelsVerdictMeetsTheWrappersRecord(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		wrappers result.Status
		bazels   bep.TestResult
		want     result.Status
		gpus     int
	}{
		"pass":              {result.Passed, bep.TestResult{Status: "PASSED", Start: now}, result.Passed, 1},
		"crash":             {result.Crashed, bep.TestResult{Status: "FAILED", Start: now}, result.Crashed, 1},
		"failed afterwards": {result.Passed, bep.TestResult{Status: "FAILED", Start: now}, result.Failed, 1},
		"exit 0 too late":   {result.Passed, bep.TestResult{Status: "TIMEOUT", Start: now}, result.TimedOut, 1},
		"no lease in time":  {result.Infrastructure, bep.TestResult{Status: "TIMEOUT", Start: now}, result.Infrastructure, 1},
		"cut short":         {result.Failed, bep.TestResult{Status: "INCOMPLETE", Start: now}, result.NotRun, 1},
		"cached":            {result.Passed, bep.TestResult{Status: "PASSED", Cached: true}, result.Passed, 0},
		"remote":            {result.Passed, bep.TestResult{Status: "PASSED", Strategy: "remote"}, result.Passed, 0},
		"queued by Bazel":   {result.Passed, bep.TestResult{Status: "PASSED", Start: now.Add(-time.Minute)}, result.Passed, 1},
		"a later run's":     {result.Crashed, bep.TestResult{Status: "FAILED", Start: now.Add(-time.Hour)}, result.Failed, 0},
	} {
		// The events name only the cache's copy, so the file must be found by Bazel's layout.
		logs := t.TempDir()
		dir := filepath.Join(logs, "external", "repo", "a", "b")
		attempt := result.Attempt{Status: c.wrappers, GPUs: []result.GPU{{Index: 3}}, Queued: now, Start: now, End: now}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
		record := result.Test{Name: "t", Status: c.wrappers, Attempts: []result.Attempt{attempt}}
		if err := junit.FromTest(record).WriteFile(filepath.Join(dir, "test.xml")); err != nil {
			t.Fatal(err)
		}
		c.bazels.Outputs = map[string]string{"test.xml": "bytestream://cache/blobs/00/1"}
		got := Tests(&bep.Build{
			End:      c.bazels.Start.Add(10 * time.Minute),
			TestLogs: map[string]string{"": logs},
			Targets:  []*bep.Target{{Label: "@@repo//a:b", Results: []bep.TestResult{c.bazels}}},
		})[0]
		if got.Status != c.want || len(got.Last().GPUs) != c.gpus || got.Cached != c.bazels.Cached {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
