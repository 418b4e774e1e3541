package ctest

import (
	"fmt"
	"slices"

	"gpushard/internal/engine/suite"
)

// shard returns what this run has to run of the list.
func (c *call) shard(tests []*test) []*suite.Test { return c.onlyFailed(tests, c.divide(tests)) }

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
	needed := map[string]bool{}
	for _, t := range queued {
		t.Index = divided[t.Index]
		for _, fixture := range tests[t.Index].Requires {
			needed[fixture] = true
		}
	}
	return append(queued, c.fixturesFor(tests, shared, needed)...)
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

// fixturesFor returns the shared tests that serve the needed fixtures, or those that these require in turn.
func (c *call) fixturesFor(tests []*test, shared map[int]bool, needed map[string]bool) (fixtures []*suite.Test) {
	for found := true; found; {
		found = false
		for i, t := range tests {
			if shared[i] && t.serves(needed) {
				found, shared[i] = true, false
				name := c.Record.Unique(fmt.Sprintf("%s (for shard %d)", t.Name, c.options.Shard))
				fixtures = append(fixtures, &suite.Test{Name: name, Index: i, Extra: true})
				for _, fixture := range t.Requires {
					needed[fixture] = true
				}
			}
		}
	}
	return fixtures
}

func (t *test) serves(fixtures map[string]bool) bool {
	return slices.ContainsFunc(slices.Concat(t.SetsUp, t.CleansUp), func(fixture string) bool { return fixtures[fixture] })
}
