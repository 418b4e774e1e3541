package pytest

import (
	"fmt"
	"strings"

	"gpushard/internal/engine/coverage"
	"gpushard/internal/engine/suite"
	"gpushard/internal/result"
)

// whyTooNarrow returns what suggests that the item was not tested for want of GPUs or memory, or "".
// It trusts no skip's reason, since a suite words them as it likes.
func (r *resident) whyTooNarrow(turn *suite.Turn, end ending) string {
	attempt, needs, g := end.test.Deciding(), turn.Test.Needs, r.groups[turn.Test.Index]
	hadAll := turn.WholePool || attempt.Share == 1 && len(attempt.GPUs) == len(r.Runner.Pool().Devices)
	switch {
	case hadAll || r.NoPool != nil:
	case end.Exit != nil:
		if end.test.Status == result.Skipped && !needs.NoWiden && needs.Count != 0 && namesGPUs(attempt.Message) {
			return attempt.Message // the run would pass with the rest untested
		}
	case end.Missing:
		return "the worker did not collect it"
	case needs.NoWiden || needs.Count == 0:
	case r.lackedGPUs(end):
		return fmt.Sprintf("it failed (%s)", end.Message)
	case end.Status == result.Failed && g != nil && len(g.narrow) > 0:
		return "it failed after an item of its group had been set aside"
	case end.test.Status.IsFailure():
	case len(end.Skips) > 0:
		return fmt.Sprintf("it skipped (%s)", end.Skips[0])
	case len(end.Xfails) > 0 && !r.items[turn.Test.Index].Xfail:
		return fmt.Sprintf("it excused itself (%s)", end.Xfails[0])
	case len(end.Xfails) > 0 && len(attempt.GPUs) < len(r.Runner.Pool().Devices):
		return fmt.Sprintf("it did not pass (%s)", end.Xfails[0])
	}
	return ""
}

// lackedGPUs reports whether an item failed with an error that names GPUs which its worker did not have.
// Any other failure stands, since a second run would hide a flaky one.
func (r *resident) lackedGPUs(end ending) bool {
	return end.Status == result.Failed && len(end.test.Deciding().GPUs) < len(r.Runner.Pool().Devices) && namesGPUs(end.Message)
}

func namesGPUs(failure string) bool {
	return coverage.Wants(failure) == result.Devices || strings.Contains(failure, "invalid device ordinal")
}

// setAside has the item run with the whole pool at the end.
func (r *resident) setAside(turn *suite.Turn, end ending, why string) {
	if g := r.groups[turn.Test.Index]; g != nil {
		g.narrow[turn.Test.Index] = end
	}
	test := end.test
	if end.unstarted { // which says nothing about what this item needs
		r.warnOfStart.Do(func() {
			r.Console.Warnf("with part of the pool, %s, so its items get the whole pool; it printed:\n%s",
				test.Deciding().Message, result.CutMiddle(test.Deciding().Output, maxPassOutput))
		})
		test.Attempts = nil
	}
	// An item that asks for memory gets a worker that holds none.
	turn.Widen(test, why, !end.Missing && len(test.Shortfalls()) == 0)
}
