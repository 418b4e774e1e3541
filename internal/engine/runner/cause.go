package runner

import (
	"fmt"

	"gpushard/internal/host/health"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// scanCases looks for known messages in the framework's JUnit file, where ctest and doctest put
// what they do not print. It leaves out cases that passed, which may provoke an error on purpose.
func (r *Runner) scanCases(record result.Attempt) *health.Scanner {
	scanner := health.NewScanner(r.patterns)
	scan := func(texts ...string) {
		for _, text := range texts {
			fmt.Fprintln(scanner, text)
		}
	}
	for suite := range junit.AttemptSuites(record) {
		if suite.Failed() || len(suite.Cases) == 0 {
			scan(suite.Stdout, suite.Stderr)
		}
		for _, c := range suite.Cases {
			if !c.Failed() {
				continue
			}
			scan(c.Stdout, c.Stderr)
			for _, outcome := range c.Outcomes {
				scan(outcome.Message, outcome.Text)
			}
		}
	}
	return scanner
}
