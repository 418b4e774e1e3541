package suite

import (
	"cmp"
	"maps"
	"slices"

	"gpushard/internal/engine/history"
	"gpushard/internal/engine/session"
)

// ShardTogether is Shard for a list in any order, whose tests with the same Together key must not be
// parted. It returns the shard's tests in the list's order.
func ShardTogether(s *session.Session, names, together []string, number, of int) (tests []*Test) {
	unique := s.Record.Name(names, number, of)
	unitOf := func(i int) string { return cmp.Or(together[i], unique[i]) }
	chosen := map[string]bool{}
	if of > 0 {
		plan := history.Timings{}
		for i, name := range unique {
			chosen[unitOf(i)] = false
			if timing, known := s.Plan[name]; known {
				plan[unitOf(i)] = history.Timing{Seconds: plan[unitOf(i)].Seconds + timing.Seconds}
			}
		}
		// With an empty plan every unit costs the same, so they are dealt out in turn.
		units := slices.Sorted(maps.Keys(chosen))
		for _, i := range plannedShard(units, plan, number, of) {
			chosen[units[i]] = true
		}
	}
	for i, name := range unique {
		if of == 0 || chosen[unitOf(i)] {
			tests = append(tests, &Test{Name: name, Index: i, Together: together[i]})
		}
	}
	return tests
}
