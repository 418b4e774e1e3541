package report

import (
	"slices"

	"gpushard/internal/result"
)

// CaseTotals counts the cases that the tests' frameworks reported.
type CaseTotals struct {
	Total    int `json:"total"`
	Failures int `json:"failures"`
	Skipped  int `json:"skipped"`
}

// Findings is what a reader should know of the tests, beyond their statuses.
type Findings struct {
	// FailureGroups holds each message that several tests failed with, the most common first.
	FailureGroups []FailureGroup `json:"failure_groups,omitempty"`
	// FailingXML names the tests that did not fail, though their JUnit XML has a failure or is damaged.
	FailingXML []string `json:"failing_xml,omitempty"`
	// AllSkipped names the tests that passed, though every one of their cases skipped.
	AllSkipped []string `json:"all_cases_skipped,omitempty"`
	// PoolTooSmall holds the cases that skipped for want of devices or memory, and were not run again.
	PoolTooSmall []TestShortfall `json:"pool_too_small,omitempty"`
	// Widened names the tests that were run again with the whole pool.
	Widened []string `json:"widened,omitempty"`
}

// TestShortfall is a shortfall with the test that it is from.
type TestShortfall struct {
	Test string `json:"test"`
	result.Shortfall
}

// finish makes the tests brief, and works out all that depends on their cases, which must have been counted.
func (s *Summary) finish() {
	for i, test := range s.Tests {
		s.Tests[i] = test.Brief()
		if cases := test.Cases; cases != nil {
			s.Totals.Cases.Total += cases.Total
			s.Totals.Cases.Failures += cases.Failures
			s.Totals.Cases.Skipped += cases.Skipped
			if (cases.Failures > 0 || cases.Damaged) && !test.Status.IsFailure() && test.Status != result.NotRun {
				s.FailingXML = append(s.FailingXML, test.Name)
			}
		}
		if test.Cases.AllSkipped() && (test.Status == result.Passed || test.Status == result.Flaky) {
			s.AllSkipped = append(s.AllSkipped, test.Name)
		}
		for _, shortfall := range test.Shortfalls() {
			s.PoolTooSmall = append(s.PoolTooSmall, TestShortfall{test.Name, shortfall})
		}
		if test.NeededWholePool() && !test.Cached {
			s.Widened = append(s.Widened, test.Name)
		}
	}
	s.failures = groupFailures(s.Tests)
	s.FailureGroups = slices.DeleteFunc(slices.Clone(s.failures), func(group FailureGroup) bool { return len(group.Tests) == 1 })
}
