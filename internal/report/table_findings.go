package report

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

// How many tests of a kind, and cases of a test, are named under the table.
const (
	maxListed      = 10
	maxListedCases = 5
)

// printFailures shares the lines among the messages, so that a common failure cannot bury a rare one.
func (s Summary) printFailures(w io.Writer) {
	groups, listed := s.failures, 0
	for _, group := range groups[:min(len(groups), maxListed)] {
		shown, indent := group.members, ""
		if s.Totals.Failures > maxListed {
			shown = shown[:min(len(shown), max(2, maxListed/len(groups)))]
		}
		if len(group.Tests) > 1 {
			printLine(w, "%d tests failed with one message: %s", len(group.Tests), group.Message)
			indent = "  "
		}
		for _, test := range shown {
			printLine(w, "%sfailed: %s", indent, describeTest(test, test.Deciding()))
			printDetails(w, indent+"  ", test)
		}
		listed += len(shown)
	}
	printRest(w, "failed", s.Totals.Failures-listed)
}

func printDetails(w io.Writer, indent string, test result.Test) {
	if cases := test.Cases; cases != nil {
		shown := cases.Failing[:min(len(cases.Failing), maxListedCases)]
		for _, failing := range shown {
			printLine(w, "%scase %s", indent, strings.TrimSuffix(failing.Name+": "+failing.Message, ": "))
		}
		if rest := cases.Failures - len(shown); rest > 0 {
			printLine(w, "%sand %s", indent, console.Count(rest, "more failing case"))
		}
	}
	if test.Log != "" {
		printLine(w, "%slog: %s", indent, test.Log)
	}
}

func (s Summary) printFlaky(w io.Writer) {
	listed := 0
	for _, test := range s.Tests {
		if test.Status == result.Flaky && listed < maxListed {
			printLine(w, "flaky: %s", describeTest(test, firstFailure(test)))
			listed++
		}
	}
	printRest(w, "flaky", s.Totals.Flaky-listed)
}

func (s Summary) printSkips(w io.Writer) {
	if s.AllSkipped != nil {
		printLine(w, "passed, but every case skipped: %s", sample(s.AllSkipped))
	}
	const tooSmall = "skipped, as the pool is too small"
	for _, skip := range s.PoolTooSmall[:min(len(s.PoolTooSmall), maxListed)] {
		printLine(w, "%s: %s: %s", tooSmall, strings.TrimSpace(skip.Test+" "+skip.Case), skip.Reason)
	}
	printRest(w, tooSmall, len(s.PoolTooSmall)-maxListed)
	if s.Widened != nil {
		printLine(w, "ran again with the whole pool, as cases skipped with less: %s", sample(s.Widened))
	}
}

func printRest(w io.Writer, kind string, count int) {
	if count > 0 {
		printLine(w, "%s: %d more, listed in %s and %s", kind, count, SummaryFile, PageFile)
	}
}

func describeTest(test result.Test, attempt result.Attempt) string {
	line := test.Name
	if where := attempt.Where(); where != "" && !test.Cached {
		line += " on " + where
	}
	if !attempt.Status.IsFailure() {
		attempt = result.Attempt{Status: test.Status}
	}
	attempt.Message = cmp.Or(attempt.Message, test.Message)
	if line += ": " + attempt.Describe(); test.Novelty != "" {
		line += " [" + string(test.Novelty) + "]"
	}
	return line
}

func firstFailure(test result.Test) result.Attempt {
	if i := slices.IndexFunc(test.Attempts, func(a result.Attempt) bool { return a.Status.IsFailure() }); i >= 0 {
		return test.Attempts[i]
	}
	return result.Attempt{}
}
