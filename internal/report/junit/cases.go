package junit

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

const (
	maxFailingCases = 100
	maxCaseMessage  = 300
)

// AttemptSuites yields the complete suites that an attempt's framework wrote.
func AttemptSuites(attempt result.Attempt) iter.Seq[Suite] {
	document, _ := readAttempt(attempt) // FromTest reports the damage
	return document.All()
}

// CountCases counts the cases that a test's framework wrote. It returns nil if there were none.
func CountCases(test result.Test) *result.Cases {
	hasXML := func(a result.Attempt) bool { return len(a.FrameworkXML) > 0 || a.FrameworkParsed != nil }
	if test.JUnitPath == "" && !slices.ContainsFunc(test.Attempts, hasXML) {
		return nil
	}
	return suitesOf(test).CountCases(test)
}

// CountCases is CountCases for the suites that were made for the test.
func (d Document) CountCases(test result.Test) *result.Cases {
	var cases result.Cases
	for suite := range d.All() {
		for _, c := range suite.Cases {
			// Bazel too writes a case for a whole test, which it names after its suite.
			if c.Name == c.Classname || c.Classname == test.Name && strings.HasPrefix(c.Name, test.Name) {
				cases.Damaged = cases.Damaged || c.Failed() && !test.Status.IsFailure()
				continue
			}
			switch cases.Total++; {
			case c.Failed():
				if cases.Failures++; len(cases.Failing) < maxFailingCases {
					cases.Failing = append(cases.Failing, result.FailingCase{Name: oneLine(c.fullName()), Message: oneLine(c.failure())})
				}
			case c.Has(Skipped):
				cases.Skipped++
			}
		}
	}
	if cases.Total == 0 && !cases.Damaged {
		return nil
	}
	return &cases
}

// failure returns what the framework said of the case's first failure.
func (c Case) failure() string {
	for _, outcome := range c.Outcomes {
		if outcome.Kind == Failure || outcome.Kind == Error {
			return cmp.Or(outcome.Message, outcome.Text)
		}
	}
	return ""
}

func oneLine(text string) string {
	runes := []rune(console.Printable(strings.Join(strings.Fields(text[:min(len(text), 8*maxCaseMessage)]), " ")))
	if len(runes) > maxCaseMessage {
		return string(runes[:maxCaseMessage]) + "…"
	}
	return string(runes)
}
