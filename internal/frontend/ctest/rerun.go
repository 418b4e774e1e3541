package ctest

import (
	"slices"

	"gpushard/internal/engine/suite"
)

// onlyFailed returns the tests that our --rerun-failed chooses, with the fixtures that they require.
func (c *call) onlyFailed(tests []*test, queued []*suite.Test) []*suite.Test {
	if c.Rerun == nil {
		return queued
	}
	chosen, needed := map[*suite.Test]bool{}, map[string]bool{}
	for found := true; found; {
		found = false
		for _, q := range queued {
			if t := tests[q.Index]; !chosen[q] && (c.Rerun.Wants(t.Name) || t.serves(needed)) {
				chosen[q], found = true, true
				for _, fixture := range t.Requires {
					needed[fixture] = true
				}
			}
		}
	}
	return slices.DeleteFunc(queued, func(q *suite.Test) bool { return !chosen[q] })
}
