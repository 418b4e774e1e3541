package history

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"gpushard/internal/base/console"
)

// Entry is one test as `gpushard history` shows it, with its use on the hardware where it last ran.
// What is unknown is nil.
type Entry struct {
	Name       string  `json:"name"`
	Tool       string  `json:"tool,omitempty"`
	Class      string  `json:"class,omitempty"`
	Seconds    float64 `json:"seconds"`
	Memory     *uint64 `json:"peak_memory_bytes"`
	HostMemory *uint64 `json:"peak_host_memory_bytes"`
	UsedGPU    *bool   `json:"used_gpu"`
	GPUs       *int    `json:"gpus"`
	WholePool  bool    `json:"needs_whole_pool"`
	Runs       int     `json:"runs"`
	Failures   int     `json:"failures"`
	Flaky      int     `json:"flaky"`

	unsteady bool
}

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// Entries lists the tests in no order.
func (t Timings) Entries(tool string) []Entry {
	entries := make([]Entry, 0, len(t))
	for name, timing := range t {
		var use Use
		if len(timing.Uses) > 0 {
			use = timing.Uses[0]
		}
		entry := Entry{
			Name: name, Tool: tool, Class: use.Class, Seconds: timing.Seconds, Memory: unlessZero(use.Memory), HostMemory: unlessZero(use.HostMemory),
			UsedGPU: use.UsedGPU(), GPUs: unlessZero(use.GPUs), WholePool: use.NeedsWholePool(),
			Runs: max(timing.Runs, 1), Failures: timing.Failures, Flaky: timing.Flaky, unsteady: timing.Unsteady(),
		}
		if entry.UsedGPU != nil && !*entry.UsedGPU {
			entry.Memory, entry.GPUs = new(uint64(0)), new(0)
		}
		entries = append(entries, entry)
	}
	return entries
}

// SlowestFirst sorts entries.
func SlowestFirst(entries []Entry) {
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Tool, b.Tool))
	})
}

// PrintRankings writes the slowest, largest and flakiest of the entries, at most limit of each.
func PrintRankings(w io.Writer, entries []Entry, limit int) error {
	bytes := func(size *uint64) float64 { return float64(*cmp.Or(size, new(uint64))) }
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s remembered\n", console.Count(len(entries), "test"))
	for _, ranking := range []struct {
		title string
		score func(Entry) float64
	}{
		{"SLOWEST", func(e Entry) float64 { return e.Seconds }},
		{"MOST GPU MEMORY", func(e Entry) float64 { return bytes(e.Memory) }},
		{"MOST HOST MEMORY", func(e Entry) float64 { return bytes(e.HostMemory) }},
		{"FLAKIEST", flakiness},
	} {
		ranked := slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return ranking.score(e) == 0 })
		slices.SortStableFunc(ranked, func(a, b Entry) int { return cmp.Compare(ranking.score(b), ranking.score(a)) })
		if len(ranked) > 0 {
			fmt.Fprintf(table, "\n%s\tTIME\tGPU MEMORY\tHOST MEMORY\tRUNS\tFAILED\tFLAKY\n", ranking.title)
		}
		for _, e := range ranked[:min(len(ranked), limit)] {
			fmt.Fprintf(table, "%.200s\t%s\t%s\t%s\t%d\t%d\t%d\n", console.Printable(e.Name),
				time.Duration(e.Seconds*float64(time.Second)).Round(time.Millisecond), sizeText(e.Memory), sizeText(e.HostMemory), e.Runs, e.Failures, e.Flaky)
		}
	}
	return table.Flush()
}

// flakiness is the part of its runs in which a test failed at first. One that simply fails has none.
func flakiness(e Entry) float64 {
	if e.Flaky == 0 && !e.unsteady {
		return 0
	}
	return float64(e.Flaky+e.Failures) / float64(e.Runs)
}

func sizeText(size *uint64) string {
	switch {
	case size == nil:
		return "unknown"
	case *size == 0:
		return "none"
	}
	return console.Size(*size)
}
