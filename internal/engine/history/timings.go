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
	// Widened is when the test last skipped with part of the pool and then ran with all of it, or 0.
	Widened int64 `json:"widened,omitempty"`
}

// widenedLife is how long that is remembered. A test that always gets the whole pool cannot show
// that it has stopped needing it.
const widenedLife = 30 * 24 * time.Hour

// NeedsWholePool reports whether the test should get the whole pool from the start.
func (t Timing) NeedsWholePool() bool {
	return time.Since(time.UnixMilli(t.Widened)).Abs() < widenedLife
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
		timing := Timing{
			Seconds:  float64(total.Microseconds()) / 1e6,
			Measured: test.Last().End.UnixMilli(),
			Partial:  test.Status.IsFailure() || test.Status == result.Skipped,
		}
		if test.NeededWholePool() && test.Status != result.Skipped {
			timing.Widened = timing.Measured
		}
		timings[test.Name] = timing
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
		later.Widened = max(later.Widened, earlier.Widened)
		t[name] = later
	}
}
