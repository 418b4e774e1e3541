package metric

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

var (
	// The library writes these as JavaScript does, and JSON has no such numbers.
	notFinite     = lazyRegexp(`(?m)": -?(?:NaN|Infinity|nan|inf)(,?)$`)
	documentStart = lazyRegexp(`\{\s*"(?:context|benchmarks)"\s*:`)
)

// googleEntry is one element of "benchmarks". Users' counters are fields beside the library's own.
type googleEntry map[string]any

func (e googleEntry) text(field string) string {
	text, _ := e[field].(string)
	return text
}

// ReadGoogleBenchmark returns one field, such as real_time, of each benchmark that has it in Google
// Benchmark's JSON. The output may hold the reports of several programs, with other text between them.
func ReadGoogleBenchmark(output []byte, field string) ([]Match, error) {
	output = notFinite().ReplaceAll(output, []byte(`": null$1`))
	start := documentStart().FindIndex(output)
	if start == nil {
		return nil, errors.New("it wrote no Google Benchmark JSON; if the program does not get our environment, give it --benchmark_format=json")
	}
	var matches []Match
	uses := map[string]int{}
	for ; start != nil; start = documentStart().FindIndex(output) {
		var document struct{ Benchmarks []googleEntry }
		decoder := json.NewDecoder(bytes.NewReader(output[start[0]:]))
		if err := decoder.Decode(&document); err != nil {
			return nil, fmt.Errorf("its Google Benchmark JSON is damaged: %w", err)
		}
		output = output[start[0]+int(decoder.InputOffset()):]
		for _, entries := range byBenchmark(document.Benchmarks) {
			if match, ok := readField(entries, field); ok {
				if uses[match.Label]++; uses[match.Label] > 1 {
					match.Label += fmt.Sprint(" #", uses[match.Label])
				}
				matches = append(matches, match)
			}
		}
	}
	return matches, nil
}

func (e googleEntry) benchmark() string { return cmp.Or(e.text("run_name"), e.text("name")) }

// byBenchmark puts each benchmark's repetitions and aggregates together.
func byBenchmark(entries []googleEntry) (groups [][]googleEntry) {
	places := map[string]int{}
	for _, entry := range entries {
		if aggregate := entry.text("aggregate_name"); aggregate != "" && aggregate != "median" {
			continue
		}
		key := fmt.Sprint(entry["family_index"], entry["per_family_instance_index"], entry.benchmark())
		if _, known := places[key]; !known {
			places[key], groups = len(groups), append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], entry)
	}
	return groups
}

// readField takes the median of the repetitions. They share a process, so they are one sample and not several.
func readField(entries []googleEntry, field string) (Match, bool) {
	match := Match{Label: entries[0].benchmark()}
	var numbers []float64
	for _, entry := range entries {
		number, isNumber := entry[field].(float64)
		switch _, present := entry[field]; {
		case entry["error_occurred"] == true:
			match.Err = fmt.Errorf("it reported an error: %.200s", entry.text("error_message"))
			return match, true
		case entry["skipped"] == true || !present:
			return match, false
		case !isNumber:
			match.Err = fmt.Errorf("its %s is not a finite number", field)
			return match, true
		}
		numbers = append(numbers, number)
	}
	slices.Sort(numbers)
	match.Value.Number = numbers[(len(numbers)-1)/2]/2 + numbers[len(numbers)/2]/2
	switch {
	case field == "real_time" || field == "cpu_time":
		match.Value.Unit = cmp.Or(entries[0].text("time_unit"), "ns")
	case field == "bytes_per_second":
		match.Value.Unit = "B/s"
	case strings.HasSuffix(field, "_per_second"):
		match.Value.Unit = "/s"
	}
	return match, true
}
