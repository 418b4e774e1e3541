package bazel

import (
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/format/bep"
	"gpushard/internal/result"
)

const (
	resourceTag = "resources:gpu:"
	// maxBlamed is how many targets AdviseOnWaits names.
	maxBlamed = 10
)

// AdviseOnWaits corrects the advice of wrappers whose tests ran out of time waiting. They know
// neither Bazel's version nor that the test to tag is often the one that they waited for.
func (s *Session) AdviseOnWaits(build *bep.Build, tests []result.Test) {
	victims := slices.DeleteFunc(slices.Clone(tests), func(test result.Test) bool { return !lostTimeWaiting(test) })
	if len(victims) == 0 {
		return
	}
	byTag := queuesByTag(s.Version)
	blamed := unqueued(build, tests, victims, s.capacity.share, byTag)
	for _, advice := range blamed[:min(len(blamed), maxBlamed)] {
		s.console.Warnf("%s", console.Printable(advice))
	}
	if len(blamed) == 0 && !byTag && slices.ContainsFunc(victims, func(test result.Test) bool { return strings.Contains(test.Message, resourceTag) }) {
		s.console.Warnf("Bazel before 7.1 cannot queue tests by resources:gpu; tag those that ran out of time waiting exclusive-if-local instead")
	}
}

// lostTimeWaiting reports whether a test timed out before its lease, or after a wait of over a tenth of its time.
func lostTimeWaiting(test result.Test) bool {
	last := test.Last()
	return strings.Contains(test.Message, resourceTag) || test.Status == result.TimedOut && last.Wait() > last.Duration()/9
}

// unqueued gives advice for each target that took more than Bazel reserved for it while a victim waited.
func unqueued(build *bep.Build, tests, victims []result.Test, reserved float64, byTag bool) (advice []string) {
	queued := map[string]bool{}
	for _, target := range build.Targets {
		queued[target.Label] = strings.Contains(target.Rule, "gpu_test") || slices.ContainsFunc(target.Tags, func(tag string) bool {
			return strings.HasPrefix(tag, "exclusive") || byTag && strings.HasPrefix(tag, resourceTag)
		})
	}
	for _, test := range tests {
		label := labelOf(test)
		if queued[label] || len(test.Attempts) == 0 {
			continue
		}
		held := test.Attempts[0] // a retry may take more than the test asks for
		if float64(len(held.GPUs))*held.Share <= reserved+1e-6 {
			continue
		}
		if !slices.ContainsFunc(victims, func(victim result.Test) bool {
			return victim.Last().Queued.Before(held.End) && victim.Last().Start.After(held.Queued)
		}) {
			continue
		}
		tag := "exclusive-if-local"
		if byTag {
			tag = fmt.Sprint(resourceTag, len(held.GPUs))
		}
		advice = append(advice, fmt.Sprintf("%s takes more of the GPUs than Bazel reserves for it, so tests waited inside their timeouts; tag it %s", label, tag))
		queued[label] = true
	}
	return advice
}
