package ctest

import (
	"fmt"
	"slices"

	"gpushard/internal/engine/suite"
)

// shard returns what this run has to run of the list. Under our --rerun-failed that is the tests
// that it chooses, with the fixtures that they require.
func (c *call) shard(tests []*test) []*suite.Test {
	queued, chosen := c.divide(tests), map[int]bool{}
	for _, q := range queued {
		chosen[q.Index] = c.Rerun.Wants(tests[q.Index].Name)
	}
	addFixtures(tests, chosen)
	return slices.DeleteFunc(queued, func(q *suite.Test) bool { return !chosen[q.Index] })
}

// divide returns this shard's part of the list. Tests that DEPENDS joins stay in one shard. A fixture
// that tests need runs in every shard that has one of them, so it is outside the list that is divided.
func (c *call) divide(tests []*test) (queued []*suite.Test) {
	names, byName := make([]string, len(tests)), map[string][]int{}
	for i, t := range tests {
		names[i], byName[t.Name] = t.Name, append(byName[t.Name], i)
	}
	if c.options.Shards == 0 {
		return suite.Shard(c.Session, names, 0, 0)
	}
	shared := sharedFixtures(tests, byName)
	leader := map[string]string{}
	var leaderOf func(name string) string
	leaderOf = func(name string) string {
		if next := leader[name]; next != "" && next != name {
			leader[name] = leaderOf(next)
			return leader[name]
		}
		return name
	}
	var divided []int
	for i, t := range tests {
		if shared[i] {
			continue
		}
		divided = append(divided, i)
		for _, name := range t.Depends {
			if len(byName[name]) > 0 && !shared[byName[name][0]] {
				leader[leaderOf(t.Name)] = leaderOf(name)
			}
		}
	}
	names, together := make([]string, len(divided)), make([]string, len(divided))
	for at, i := range divided {
		names[at], together[at] = tests[i].Name, leaderOf(tests[i].Name)
	}
	queued = suite.ShardTogether(c.Session, names, together, c.options.Shard, c.options.Shards)
	chosen := map[int]bool{}
	for _, t := range queued {
		t.Index = divided[t.Index]
		chosen[t.Index] = true
	}
	for _, i := range addFixtures(tests, chosen) {
		name := c.Record.Unique(fmt.Sprintf("%s (for shard %d)", tests[i].Name, c.options.Shard))
		queued = append(queued, &suite.Test{Name: name, Index: i, Extra: true})
	}
	return queued
}

// sharedFixtures marks the set-ups and clean-ups of the fixtures that some test requires.
func sharedFixtures(tests []*test, byName map[string][]int) map[int]bool {
	required := map[string]bool{}
	for _, t := range tests {
		for _, fixture := range t.Requires {
			required[fixture] = true
		}
	}
	shared := map[int]bool{}
	for _, t := range tests {
		if t.serves(required) {
			for _, i := range byName[t.Name] {
				shared[i] = true
			}
		}
	}
	return shared
}

// addFixtures adds to the chosen tests the set-ups and clean-ups that they require, and those that
// these require in turn. It returns the ones that it added.
func addFixtures(tests []*test, chosen map[int]bool) (added []int) {
	needed := map[string]bool{}
	for before := -1; len(added)+len(needed) > before; {
		before = len(added) + len(needed)
		for i, t := range tests {
			if !chosen[i] && t.serves(needed) {
				chosen[i], added = true, append(added, i)
			}
			if chosen[i] {
				for _, fixture := range t.Requires {
					needed[fixture] = true
				}
			}
		}
	}
	return added
}

func (t *test) serves(fixtures map[string]bool) bool {
	return slices.ContainsFunc(slices.Concat(t.SetsUp, t.CleansUp), func(fixture string) bool { return fixtures[fixture] })
}
