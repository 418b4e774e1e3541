package bazel

import (
	"maps"
	"slices"

	"gpushard/internal/config"
	"gpushard/internal/engine/session"
)

// withHistory calls visit for each shard that the history knows of the tests, with its needs and
// their reasons, and whether the history has widened it. A test that it does not know is visited once, under its label.
func withHistory(s *session.Session, tests []plannedTest, visit func(name string, test plannedTest, widened bool)) {
	planner, names := s.Planner(), map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(planner.Known)) {
		names[labelIn(name)] = append(names[labelIn(name)], name)
	}
	for _, test := range tests {
		if names[test.label] == nil {
			names[test.label] = []string{test.label}
		}
		for _, name := range names[test.label] {
			if shard := test; !test.filtered {
				shard.needs, shard.why = planner.Apply(name, test.needs, test.why)
				visit(name, shard, shard.needs.Count != test.needs.Count)
			}
		}
	}
}

// list makes a dry run's list. A sharded test is listed by its label, with its first shard that has learned needs.
func list(s *session.Session, tests []plannedTest) {
	chosen := map[string]plannedTest{}
	withHistory(s, tests, func(_ string, test plannedTest, _ bool) {
		if earlier, seen := chosen[test.label]; !seen || len(test.why) > len(earlier.why) {
			chosen[test.label] = test
		}
	})
	for _, test := range tests {
		if test, ok := chosen[test.label]; ok {
			s.List(test.label, test.needs, test.why)
		}
	}
}

// learn tells the wrappers what the history says. None of it reaches a test's key.
func (l *Local) learn(s *session.Session, tests []plannedTest) {
	l.Measure, l.Learned = s.History != nil && !s.Settings.NoLearn, map[string]config.Learned{}
	withHistory(s, tests, func(name string, test plannedTest, widened bool) {
		if widened {
			l.WholePool = append(l.WholePool, name)
		}
		if test.needs.Learned.Unproven = false; test.needs.Learned != (config.Learned{}) {
			l.Learned[name] = test.needs.Learned
		}
	})
}

// repacked returns the labels of the tests that the history gives something other than one slot.
func (l *Local) repacked(gpuMemory uint64) (labels map[string]bool, hasSpares bool) {
	labels = map[string]bool{}
	for _, name := range l.WholePool {
		labels[labelIn(name)] = true
	}
	for name, learned := range l.Learned {
		if learned.Spare || learned.JobsPerGPU > 0 || learned.Memory > gpuMemory/uint64(max(l.JobsPerGPU, 1)) {
			labels[labelIn(name)], hasSpares = true, hasSpares || learned.Spare
		}
	}
	return labels, hasSpares
}
