package ctest

import (
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/result"
)

// record adds every test to the report once ctest has ended with code. failed names the tests that
// ctest counted as failures, and is nil if it did not get that far. It reports whether any test is amiss.
func (s *server) record(failed []string, code int) (amiss bool) {
	// For each name, unexplained counts ctest's failures that none of our results accounts for.
	unexplained, failedInCtest := map[string]int{}, map[string]bool{}
	for _, name := range failed {
		unexplained[name]++
		failedInCtest[name] = true
	}
	for _, queued := range s.queued {
		if ran, _ := s.guided.Result(queued); ran.Status.IsFailure() {
			unexplained[s.tests[queued.Index].Name]--
		}
	}
	for _, queued := range s.queued {
		t := s.tests[queued.Index]
		ran, asked := s.guided.Result(queued)
		switch {
		case t.Disabled:
			ran.Status, ran.Message = result.Skipped, "DISABLED"
		case unexplained[t.Name] > 0 && !ran.Status.IsFailure() && s.Context.Err() == nil:
			unexplained[t.Name]--
			ran = failedByCtest(ran, t, asked, failedInCtest)
		case !asked && code == 0 && s.line.has("-F"):
			ran.Status, ran.Message = result.Skipped, "it ran in the interrupted ctest that -F resumed"
		}
		if ran.NeedsRerun() {
			amiss, s.failed = true, append(s.failed, t.Name)
		}
		s.guided.Record(ran)
	}
	return amiss
}

// failedByCtest returns the record of a test that ctest has failed for a reason of its own.
func failedByCtest(ran result.Test, t *test, asked bool, failed map[string]bool) result.Test {
	blockers := slices.DeleteFunc(slices.Clone(t.Depends), func(name string) bool { return !failed[name] })
	switch ran.Status = result.Failed; {
	case asked:
		ran.Message = "ctest stopped it or judged it a failure; see its output"
	case len(blockers) > 0 && len(t.Requires) > 0:
		ran.Message = fmt.Sprintf("ctest did not start it, after the failure of %s", strings.Join(blockers, ", "))
	case len(t.Command) == 0:
		ran.Message = "ctest did not find its program"
	default:
		ran.Message = "ctest could not start it: a required file, its folder or a resource is missing"
	}
	if last := len(ran.Attempts) - 1; last >= 0 {
		attempt := &ran.Attempts[last]
		attempt.Status, attempt.Cause, attempt.Message = result.Failed, result.CauseTest, ran.Message
	}
	return ran
}
