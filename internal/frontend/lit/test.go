package lit

import (
	"cmp"
	"math"
	"slices"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/engine/history"
)

// selection is what one lit is about to run, and how. python/gpushard_lit/plan.py writes it.
type selection struct {
	Tests        []*test       `json:"tests"`
	Environments []environ.Env `json:"environments"`
	Workers      int           `json:"workers"` // 0 unless the user gave -j
	KeepOrder    bool          `json:"keep_order"`
	MaxFailures  int           `json:"max_failures"`
	MaxSeconds   int           `json:"max_seconds"`
	DryRun       bool          `json:"dry_run"` // --no-execute
	// Terminal says that lit's stdout is one.
	Terminal bool `json:"terminal"`
	// ShowsFailures says that lit prints a failure's output, and Quiet that the user wants none.
	ShowsFailures bool `json:"shows_failures"`
	Quiet         bool `json:"quiet"`
}

// test is one of lit's tests. With lit 15 and later that may be a shard of googletest cases.
type test struct {
	Name       string `json:"name"`
	Googletest bool   `json:"googletest"`
	// FirstShard names the first shard of the same googletest program. googletest filters cases
	// before it shards them, so shards with different workarounds would lose some and repeat others.
	FirstShard  string `json:"first_shard"`
	Environment int    `json:"environment"`
	// Group is the parallelism group, if it has a limit.
	Group      string `json:"group"`
	GroupLimit int    `json:"group_limit"`
	// Seconds is from .lit_test_times.txt, and 0 when unknown.
	Seconds float64 `json:"seconds"`

	jobName string
	index   int // in lit's list
	rank    int // in the order of starting
	env     environ.Env
	needs   config.Needs
}

func (t *test) needsGPU() bool { return t.needs.Count != 0 }

// longestFirst orders tests by the first source that knows each, and then by lit's own record.
// A test that nobody has timed goes first, since it could be the longest.
func longestFirst(tests []*test, sources ...history.Timings) {
	for _, t := range tests {
		t.Seconds = cmp.Or(t.Seconds, math.Inf(1))
		for _, source := range slices.Backward(sources) {
			if timing, known := source[t.Name]; known {
				t.Seconds = timing.Seconds
			}
		}
	}
	slices.SortStableFunc(tests, func(a, b *test) int { return cmp.Compare(b.Seconds, a.Seconds) })
}
