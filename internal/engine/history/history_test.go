package history_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/engine/history"
	"gpushard/internal/result"
)

func TestAfterKeepsOnlyWhatRanToAnEnd(t *testing.T) {
	start := time.UnixMilli(1000)
	took := func(group string, seconds time.Duration) result.Attempt {
		return result.Attempt{Group: group, Start: start, End: start.Add(seconds * time.Second)}
	}
	one := []result.Attempt{took("", 1)}
	got := history.Timings{}.After([]result.Test{
		{Name: "retried", Status: result.Flaky, Attempts: []result.Attempt{took("", 9), took("", 2)}},
		{Name: "split", Status: result.Failed, Attempts: []result.Attempt{took("a", 3), took("b", 4)}},
		{Name: "cached", Status: result.Passed, Cached: true, Attempts: one},
		{Name: "cut short", Status: result.NotRun, Attempts: one},
		{Name: "no GPU", Status: result.Infrastructure, Attempts: one},
	}, "")
	want := history.Timings{
		"retried": {Seconds: 2, Measured: 3000, Outcomes: history.Outcomes{Runs: 1, Flaky: 1, Recent: "r"}},
		"split":   {Seconds: 7, Measured: 5000, Partial: true, Outcomes: history.Outcomes{Runs: 1, Failures: 1, Recent: "f"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMergeIsTheSameEitherWay(t *testing.T) {
	earlier := func() history.Timings {
		return history.Timings{"faster": {Seconds: 9, Measured: 1}, "crashed": {Seconds: 9, Measured: 1}, "old": {Seconds: 1, Measured: 1}}
	}
	later := func() history.Timings {
		return history.Timings{"faster": {Seconds: 2, Measured: 2}, "crashed": {Seconds: 2, Measured: 2, Partial: true}}
	}
	want := history.Timings{"faster": {Seconds: 2, Measured: 2}, "crashed": {Seconds: 9, Measured: 2, Partial: true}, "old": {Seconds: 1, Measured: 1}}
	for _, pair := range [][2]history.Timings{{earlier(), later()}, {later(), earlier()}} {
		pair[0].Merge(pair[1])
		if diff := cmp.Diff(want, pair[0]); diff != "" {
			t.Error(diff)
		}
	}
	if diff := cmp.Diff(history.Timings{"crashed": want["crashed"], "faster": want["faster"]}, want.Latest(2)); diff != "" {
		t.Error(diff)
	}
}

func TestConcurrentSavesLoseNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "history.json")
	if _, err := history.Load(path); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("a missing file gave %v", err)
	}
	var saves sync.WaitGroup
	for i := range 16 {
		saves.Go(func() {
			if _, err := history.Save(path, history.Timings{fmt.Sprint(i): {Seconds: 1}}); err != nil {
				t.Error(err)
			}
		})
	}
	saves.Wait()
	if got, err := history.Load(path); err != nil || len(got) != 16 {
		t.Errorf("got %d tests, %v", len(got), err)
	}
}

func TestSaveReplacesADamagedFileButNotANewerOne(t *testing.T) {
	for content, replaced := range map[string]bool{`{"version":1,"te`: true, `{"version":2,"tests":[]}`: false} {
		path := filepath.Join(t.TempDir(), "history.json")
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := history.Load(path); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: Load gave %v", content, err)
		}
		_, err := history.Save(path, history.Timings{"a": {Seconds: 1}})
		after, _ := os.ReadFile(path)
		if (err == nil) != replaced || (string(after) != content) != replaced {
			t.Errorf("%s: Save gave %v and left %s", content, err, after)
		}
		if kept, _ := os.ReadFile(path + ".damaged"); (string(kept) == content) != replaced {
			t.Errorf("%s: Save kept %q aside", content, kept)
		}
	}
}

func TestADateFromAFastClockLoses(t *testing.T) {
	future := history.Timings{"a": {Seconds: 9, Measured: time.Now().Add(time.Hour).UnixMilli()}}
	got, err := history.Decode(future.Encode())
	got.Merge(history.Timings{"a": {Seconds: 1, Measured: time.Now().UnixMilli()}})
	if err != nil || got["a"].Seconds != 1 {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"", "null", `{"version":1}`, `{"version":1,"tests":{"a":{"seconds":-1}}}`, `{"version":1,"tests":{"a :: b":{"seconds":1.5,"measured":7}}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		timings, err := history.Decode(data)
		if timings == nil || (err != nil && len(timings) > 0) {
			t.Fatalf("got %v with %v", timings, err)
		}
		again, err := history.Decode(timings.Encode())
		if diff := cmp.Diff(timings, again); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}

func TestEmptyMeasurementsCannotFillTheMemory(t *testing.T) {
	with := func(entries int) []byte {
		return []byte(`{"version":1,"tests":{"a":{"uses":[` + strings.Repeat("{},", entries) + `{}]}}}`)
	}
	if got, err := history.Decode(with(1000)); err != nil || cap(got["a"].Uses) > 16 {
		t.Errorf("kept room for %d entries, %v", cap(got["a"].Uses), err)
	}
	if _, err := history.Decode(with(100000)); err == nil {
		t.Error("100,000 entries for one test were read")
	}
}
