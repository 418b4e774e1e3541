package suite

import (
	"cmp"
	"slices"

	"gpushard/internal/engine/history"
	"gpushard/internal/engine/session"
)

// Shard returns the tests, with only Name and Index set, that belong to shard number of of, counting
// from 1. With of 0 that is all. Every shard must give the same names in the same order.
func Shard(s *session.Session, names []string, number, of int) []*Test {
	var members []int
	if of > 0 && s.Plan != nil {
		members = plannedShard(names, s.Plan, number, of)
	} else {
		for i := max(number-1, 0); i < len(names); i += max(of, 1) {
			members = append(members, i)
		}
	}
	unique, tests := s.Record.Name(names, number, of), make([]*Test, len(members))
	for at, i := range members {
		tests[at] = &Test{Name: unique[i], Index: i}
	}
	return tests
}

// plannedShard returns the indices of the names that belong to shard number of of, counting from 1.
// It gives each test, longest first, to the shard with the least work. The answer depends on
// nothing but its arguments, and is worked out in integers, so every machine agrees on it.
func plannedShard(names []string, plan history.Timings, number, of int) []int {
	const microsecond = 1e6
	costs, known := make([]int64, len(names)), []int64{}
	for i, name := range names {
		if timing, ok := plan[name]; ok {
			costs[i] = max(1, int64(timing.Seconds*microsecond))
			known = append(known, costs[i])
		}
	}
	median := int64(1)
	if slices.Sort(known); len(known) > 0 {
		median = known[len(known)/2]
	}
	order := make([]int, len(names))
	for i := range names {
		order[i], costs[i] = i, cmp.Or(costs[i], median)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(costs[b], costs[a]) })

	loads, members := make([]int64, min(of, len(names))), []int{}
	for _, i := range order {
		lightest := slices.Index(loads, slices.Min(loads))
		loads[lightest] += costs[i]
		if lightest == number-1 {
			members = append(members, i)
		}
	}
	return members
}

// ShardByKey returns the indices of the names that belong to shard number of of, counting from 1.
// The distinct keys are dealt out in their own order, so the order of the names does not matter,
// and names with one key stay together.
func ShardByKey(s *session.Session, names, keys []string, number, of int) (members []int) {
	s.Record.Name(names, number, of)
	sorted := slices.Compact(slices.Sorted(slices.Values(keys)))
	for i, key := range keys {
		if rank, _ := slices.BinarySearch(sorted, key); rank%of == number-1 {
			members = append(members, i)
		}
	}
	return members
}
