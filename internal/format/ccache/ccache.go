// Package ccache reads what ccache and sccache say of their settings and their work.
package ccache

import (
	"bufio"
	"io"
	"strconv"
	"strings"
)

// Result is what ccache did with one compile: Hit, Miss, or the name of the counter that says why
// it did not try, such as "unsupported_compiler_option".
type Result string

// The results of a compile that can be cached.
const (
	Hit  Result = "hit"
	Miss Result = "miss"
)

// ReadStatsLog reads the file of the stats_log setting. It returns each source's results in order,
// without the calls that made no object.
func ReadStatsLog(r io.Reader) (map[string][]Result, error) {
	results := map[string][]Result{}
	lines, source := bufio.NewScanner(r), ""
	for lines.Scan() {
		if path, ok := strings.CutPrefix(lines.Text(), "# "); ok {
			source = path
		} else if result := resultOf(lines.Text()); result != "" && source != "" {
			results[source], source = append(results[source], result), ""
		}
	}
	return results, lines.Err()
}

func resultOf(counter string) Result {
	switch counter {
	case "direct_cache_hit", "preprocessed_cache_hit":
		return Hit
	case "cache_miss":
		return Miss
	case "direct_cache_miss", "preprocessed_cache_miss", "compile_failed", "preprocessor_error",
		"called_for_link", "called_for_preprocessing", "no_input_file", "autoconf_test":
		return ""
	}
	if strings.Contains(counter, "_storage_") {
		return ""
	}
	return Result(counter)
}

// ReadConfig reads the output of `ccache --show-config`, by setting.
func ReadConfig(text string) map[string]string {
	settings := map[string]string{}
	for line := range strings.Lines(text) {
		left, value, _ := strings.Cut(line, " = ")
		settings[left[strings.LastIndexByte(left, ' ')+1:]] = strings.TrimSpace(value)
	}
	return settings
}

// ReadCounters reads the output of `ccache --print-stats`.
func ReadCounters(text string) map[string]uint64 {
	counters := map[string]uint64{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "\t")
		counters[name], _ = strconv.ParseUint(value, 10, 64)
	}
	return counters
}

// Size returns the bytes of a size as `ccache --show-config` prints it, such as 5.0G or 5.0 GiB.
// It is 0 for no limit.
func Size(text string) uint64 {
	unit := strings.TrimLeft(text, "0123456789. ")
	size, _ := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(text, unit)), 64)
	step := 1000.0
	if strings.Contains(unit, "i") {
		step = 1024
	}
	if unit != "" {
		for range strings.Index("KMGT", strings.ToUpper(unit[:1])) + 1 {
			size *= step
		}
	}
	return uint64(size)
}
