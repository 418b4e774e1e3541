// Package history remembers how long tests take, so that the next run can start the longest first.
package history

import (
	"maps"
	"time"

	"gpushard/internal/result"
)

// Timing is the latest measurement of one test.
type Timing struct {
	Seconds float64 `json:"seconds"`
	// Measured is in milliseconds since 1970. The later of two measurements stands.
	Measured int64 `json:"measured"`
	// Partial marks a test that failed or skipped itself, so that Seconds is only a lower bound.
	Partial bool `json:"partial,omitempty"`
}

// Timings maps test names to their measurements.
type Timings map[string]Timing

// FromTests returns the timings of the tests that ran to an end in this run.
func FromTests(tests []result.Test) Timings {
	timings := make(Timings, len(tests))
	for _, test := range tests {
		if test.Cached || len(test.Attempts) == 0 || test.Status == result.NotRun || test.Status == result.Infrastructure {
			continue
		}
		// The groups of a split test add up; a retry replaces the attempt before it.
		groups := map[string]time.Duration{}
		for _, attempt := range test.Attempts {
			groups[attempt.Group] = attempt.Duration()
		}
		var total time.Duration
		for duration := range maps.Values(groups) {
			total += max(duration, 0)
		}
		timings[test.Name] = Timing{
			Seconds:  float64(total.Microseconds()) / 1e6,
			Measured: test.Last().End.UnixMilli(),
			Partial:  test.Status.IsFailure() || test.Status == result.Skipped,
		}
	}
	return timings
}

// Merge adds other's measurements to t, keeping the later one for each test. A partial one never
// shortens a known time: a long test that crashed at once is still long when it is fixed.
func (t Timings) Merge(other Timings) {
	for name, later := range other {
		earlier, known := t[name]
		if known && earlier.Measured > later.Measured {
			earlier, later = later, earlier
		}
		if later.Partial {
			later.Seconds = max(later.Seconds, earlier.Seconds)
		}
		t[name] = later
	}
}
