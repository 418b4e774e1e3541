package lit

import "gpushard/internal/base/environ"

// selection is what one lit is about to run, and how. gpushard_hooks/lit/plan.py writes it.
type selection struct {
	Tests        []*test       `json:"tests"`
	Environments []environ.Env `json:"environments"`
	Workers      int           `json:"workers"` // 0 unless the user gave -j
	KeepOrder    bool          `json:"keep_order"`
	MaxFailures  int           `json:"max_failures"`
	MaxSeconds   int           `json:"max_seconds"`
	NoExecute    bool          `json:"dry_run"`
	// WholeSuite says that no filter or path left out a test of the suites.
	WholeSuite bool `json:"whole_suite"`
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
	// Features are those that it REQUIRES, and Commands its RUN lines. lit reads them only if a rule or workaround selects by them.
	Features []string `json:"features"`
	Commands []string `json:"commands"`
	// Seconds is from .lit_test_times.txt, and 0 when unknown.
	Seconds float64 `json:"seconds"`
}
