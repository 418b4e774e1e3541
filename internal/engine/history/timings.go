// Package history remembers what each test took and how it ended, in a file and in the cache.
package history

import (
	"strings"
	"time"

	"gpushard/internal/result"
)

// Timing is all that is remembered of one test.
type Timing struct {
	Seconds float64 `json:"seconds"`
	// Measured is in milliseconds since 1970, like every date here. The later of two measurements stands.
	Measured int64 `json:"measured"`
	// Partial marks a test that failed or skipped itself, so that Seconds is only a lower bound.
	Partial bool `json:"partial,omitempty"`
	// Project is set in a file that several projects share.
	Project string `json:"project,omitempty"`
	Outcomes
	Uses Uses `json:"uses,omitempty"`
}

// Outcomes counts how a test's runs ended. Flaky counts those that passed only on a retry.
type Outcomes struct {
	Runs     int `json:"runs,omitempty"`
	Failures int `json:"failures,omitempty"`
	Flaky    int `json:"flaky,omitempty"`
	// Recent has a letter for each of the last runs, the latest last.
	Recent string `json:"recent,omitempty"`
}

const (
	passed, failed, retried = "p", "f", "r"
	recentRuns              = 20
)

func (o Outcomes) plus(test result.Test) Outcomes {
	letter := passed
	switch {
	case test.Status.IsFailure():
		o.Failures, letter = o.Failures+1, failed
	case test.Status == result.Flaky && !onlyHostFaults(test):
		o.Flaky, letter = o.Flaky+1, retried
	case test.Status == result.Skipped:
		letter = ""
	}
	o.Runs, o.Recent = o.Runs+1, o.Recent[max(len(o.Recent)+len(letter)-recentRuns, 0):]+letter
	return o
}

// onlyHostFaults reports whether a test was retried only for a sick or crowded GPU, which is no flaw of its own.
func onlyHostFaults(test result.Test) (only bool) {
	for _, attempt := range test.Attempts {
		if attempt.Status.IsFailure() {
			if only = attempt.Cause == result.CauseCrowding || attempt.Cause == result.CauseDevice; !only {
				return false
			}
		}
	}
	return only
}

// Novelty marks a failure that follows these runs.
func (o Outcomes) Novelty() result.Novelty {
	switch {
	case strings.HasSuffix(o.Recent, failed+failed+failed): // whatever it did before, it is broken now
		return result.KnownFailure
	case o.Unsteady():
		return result.FlakyFailure
	case strings.HasSuffix(o.Recent, failed):
		return result.KnownFailure
	}
	return result.NewFailure
}

// Unsteady reports whether the test has lately passed on a retry, or failed and recovered twice.
func (o Outcomes) Unsteady() bool {
	return strings.Contains(o.Recent, retried) || strings.Count(o.Recent, failed+passed) >= 2
}

// Timings maps test names to what is remembered of them.
type Timings map[string]Timing

// After returns the entries of the tests that ran to an end, brought up to date with this run on a
// class of hardware. It leaves t as it is.
func (t Timings) After(tests []result.Test, class string) Timings {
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
		for _, duration := range groups {
			total += max(duration, 0)
		}
		earlier := t[test.Name]
		timing := Timing{
			Seconds:  float64(total.Microseconds()) / 1e6,
			Measured: test.Last().End.UnixMilli(),
			Partial:  test.Status.IsFailure() || test.Status == result.Skipped,
			Outcomes: earlier.plus(test), Uses: earlier.Uses,
		}
		if use := earlier.On(class).after(test); use != (Use{}) {
			use.Class, use.Measured = class, timing.Measured
			timing.Uses = mergeUses([]Use{use}, earlier.Uses)
		}
		timings[test.Name] = timing
	}
	return timings
}

// Merge adds other's entries to t, keeping the later one for each test. A partial one never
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
		if earlier.Project == later.Project {
			if later.Uses = mergeUses(later.Uses, earlier.Uses); earlier.Runs > later.Runs {
				later.Outcomes = earlier.Outcomes
			}
		}
		t[name] = later
	}
}
