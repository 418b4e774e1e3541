package ccache

import (
	"encoding/json"
	"strings"
)

// Totals are what sccache's server has counted since it started. It keeps nothing for each compile.
type Totals struct {
	Hits, Misses int
	// Refused counts the compiles that it cannot cache, by reason, which is often a flag.
	Refused map[string]int
	// Folder and MaxSize describe its cache if that is a local one.
	Folder  string
	MaxSize uint64
}

// ReadTotals reads the output of `sccache --show-stats --stats-format json`.
func ReadTotals(text string) (Totals, error) {
	type byLanguage struct{ Counts map[string]int }
	var shown struct {
		Stats struct {
			Hits    byLanguage     `json:"cache_hits"`
			Misses  byLanguage     `json:"cache_misses"`
			Refused map[string]int `json:"not_cached"`
		}
		Location string `json:"cache_location"`
		MaxSize  uint64 `json:"max_cache_size"`
	}
	err := json.Unmarshal([]byte(text), &shown)
	totals := Totals{Refused: shown.Stats.Refused}
	if folder, local := strings.CutPrefix(shown.Location, "Local disk: "); local {
		totals.Folder, totals.MaxSize = strings.Trim(folder, `"`), shown.MaxSize
	}
	for _, count := range shown.Stats.Hits.Counts {
		totals.Hits += count
	}
	for _, count := range shown.Stats.Misses.Counts {
		totals.Misses += count
	}
	return totals, err
}
