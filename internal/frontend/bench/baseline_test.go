package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

func sampleBaseline(arch string) baseline {
	return baseline{baselineKey: baselineKey{Hardware: Hardware{Arch: arch, Model: "304 CUs", GPUs: 1}}, Unit: "s", Samples: []float64{1, 2, 3, 4, 5}}
}

func TestConcurrentUpdatesKeepEveryEntry(t *testing.T) {
	path := filepath.Join(t.TempDir(), "baseline.json")
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() {
			if err := updateBaseline(path, []baseline{sampleBaseline(fmt.Sprint("gfx", i%8))}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if file, err := readBaselines(path); len(file.Baselines) != 8 {
		t.Errorf("%d entries (%v), want 8", len(file.Baselines), err)
	}
}

func TestOnlyAnEqualKeyIsFound(t *testing.T) {
	stored := sampleBaseline("gfx942")
	file := baselineFile{Baselines: []baseline{stored}}
	for _, change := range []func(*baselineKey){
		func(k *baselineKey) { k.Arch = "gfx90a" },
		func(k *baselineKey) { k.Model = "80 CUs" },
		func(k *baselineKey) { k.GPUs = 2 },
		func(k *baselineKey) { k.Simulated = true },
		func(k *baselineKey) { k.Metric = "time" },
		func(k *baselineKey) { k.Name = "other" },
	} {
		key := stored.baselineKey
		change(&key)
		if _, err := file.find("f", key); err == nil || !strings.Contains(err.Error(), "it has one for gfx942 (304 CUs)") || key.String() == stored.String() {
			t.Errorf("%+v: got %v", key, err)
		}
	}
}

var damagedBaselines = map[string]string{
	`{"format_version": 3, "baselines": {}}`:                         "upgrade gpushard",
	`{"format_version": 1, "baselines": [`:                           "not a baseline file",
	`{"format_version": 1, "name": "a report"}`:                      "not a baseline file",
	`{"format_version": 1, "baselines": [{}]}`:                       "positive samples",
	`{"format_version": 1, "baselines": [{"samples": [1,1,1,1,0]}]}`: "positive samples",
}

func TestDamagedFileIsRefusedAndKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "baseline.json")
	for content, want := range damagedBaselines {
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		err := updateBaseline(path, []baseline{sampleBaseline("gfx942")})
		if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), want) || string(after) != content {
			t.Errorf("%s: got %v, and the file holds %s", content, err, after)
		}
	}
}

func FuzzBaselineFile(f *testing.F) {
	f.Add(`{"format_version": 1, "baselines": [{"unit": "s", "samples": [1e-100,1,1,1,1e100]}]}`)
	for content := range damagedBaselines {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		file, _ := parseBaselines([]byte(content))
		for _, entry := range file.Baselines {
			seen, _ := defaultRule.decide(side{entry.Samples, true}, side{samples: slices.Repeat([]float64{1}, DefaultMaxRuns)})
			if text := strings.Join((&Benchmark{Comparison: seen, Unit: entry.Unit}).details("baseline"), "\n"); seen.Change == nil || strings.Contains(text, "NaN%") {
				t.Errorf("an accepted baseline cannot be compared with:\n%s", text)
			}
		}
	})
}
