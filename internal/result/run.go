package result

import (
	"cmp"
	"slices"
	"time"

	"gpushard/internal/base/secret"
)

// Run is everything that one front end did on one host.
type Run struct {
	// Tool is "bazel", "lit", "sweep", "bench" or "run".
	Tool string `json:"tool"`
	Host string `json:"host"`
	// HostID tells apart two machines with one name. It changes when the machine restarts.
	HostID     string    `json:"host_id,omitempty"`
	Simulated  string    `json:"simulated,omitempty"`
	Pool       []GPU     `json:"pool"`
	JobsPerGPU int       `json:"jobs_per_gpu"`
	Start      time.Time `json:"start"`
	End        time.Time `json:"end"`
	// GPUMemory is in bytes on the pool's smallest GPU, and 0 when unknown.
	GPUMemory uint64 `json:"gpu_memory_bytes,omitempty"`
	Invocation
	// Secrets are values to hide in the whole report, which a front end learned of while it ran.
	Secrets secret.Values `json:"-"`
	// Interrupted marks a run that a signal or a failure limit cut short.
	Interrupted bool   `json:"interrupted,omitempty"`
	Tests       []Test `json:"tests"`
	// LeftOut names the earlier failures that a run with --rerun-failed did not reach.
	LeftOut []string `json:"left_out,omitempty"`
	// Commands are the runners that a script started.
	Commands    []Command    `json:"commands,omitempty"`
	Part        *Part        `json:"part,omitempty"`
	Cache       *CacheUse    `json:"cache,omitempty"`
	Workarounds []Workaround `json:"workarounds,omitempty"`
	Quarantined []Quarantine `json:"quarantined,omitempty"`
	// Merge is set only on a run that was joined from the reports of others.
	Merge *Merge `json:"merge,omitempty"`
}

// Merge says what a merged run was joined from, and what was missing or doubled there.
type Merge struct {
	Reports  []string `json:"reports"`
	Problems []string `json:"problems"`
}

// MergeProblems returns what was missing or doubled, if the run is a merged one.
func (r Run) MergeProblems() []string {
	if r.Merge == nil {
		return nil
	}
	return r.Merge.Problems
}

// Part places a run among the --num-shards runs that together cover a suite.
type Part struct {
	// Number counts from 1, as lit's --run-shard does.
	Number int `json:"number"`
	Of     int `json:"of"`
	// SuiteSize and SuiteDigest describe the tests of all parts, so that a merge can prove it has each once.
	SuiteSize   int    `json:"suite_size"`
	SuiteDigest string `json:"suite_digest"`
}

// CacheUse is how a Bazel build fared with its cache.
type CacheUse struct {
	Hits   int          `json:"hits"`
	Misses int          `json:"misses"`
	Causes []CacheCause `json:"causes,omitempty"`
}

// AddCache adds one more build's use of its cache, which may be nil. The costliest cause stays first.
func (r *Run) AddCache(use *CacheUse) {
	if use == nil {
		return
	}
	all := cmp.Or(r.Cache, &CacheUse{})
	all.Hits, all.Misses = all.Hits+use.Hits, all.Misses+use.Misses
	for _, cause := range use.Causes {
		same := func(other CacheCause) bool { return other.Kind == cause.Kind && other.Subject == cause.Subject }
		if i := slices.IndexFunc(all.Causes, same); i >= 0 {
			all.Causes[i].Actions += cause.Actions
			all.Causes[i].Seconds += cause.Seconds
		} else {
			all.Causes = append(all.Causes, cause)
		}
	}
	slices.SortStableFunc(all.Causes, func(a, b CacheCause) int { return cmp.Compare(b.Seconds, a.Seconds) })
	r.Cache = all
}

// CacheCause is one reason for cache misses.
type CacheCause struct {
	Kind    string  `json:"kind"`
	Subject string  `json:"subject"`
	Actions int     `json:"actions"`
	Seconds float64 `json:"seconds"`
	Fix     string  `json:"fix"`
}

// Workaround is a configured workaround and how many tests of the run it applied to.
type Workaround struct {
	Name    string `json:"name"`
	Reason  string `json:"reason"`
	Expires string `json:"expires"`
	Expired bool   `json:"expired"`
	Uses    int    `json:"uses"`
}

// Quarantine is a GPU of the pool that was out of service when the run ended.
type Quarantine struct {
	GPU      GPU       `json:"gpu"`
	Evidence string    `json:"evidence"`
	Until    time.Time `json:"until"`
}
