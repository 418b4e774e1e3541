package command

import (
	"time"

	"gpushard/internal/config"
	"gpushard/internal/engine/history"
	"gpushard/internal/result"
)

// lastPass returns how long the test took when it last passed, and the function that records this
// run. That only serves to tell a hang from a slow test, so a test with no timeout pays nothing.
func (t *Test) lastPass(needs config.Needs) (usual time.Duration, remember func(result.Test)) {
	if needs.Timeout == 0 || t.UnderBazel || t.noHistory {
		return 0, func(result.Test) {}
	}
	entry := history.LastPassOf(t.Env, t.Name)
	return entry.Duration(), func(test result.Test) {
		if test.Status == result.Passed || test.Status == result.Flaky {
			// Each group of a split test has the timeout to itself, so the longest counts.
			var longest time.Duration
			for _, attempt := range test.Attempts {
				if attempt.Status == result.Passed {
					longest = max(longest, attempt.Duration())
				}
			}
			entry.Record(longest)
		}
	}
}
