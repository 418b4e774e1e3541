package workaround

import (
	"regexp"
	"slices"
	"sync"

	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// closingLines matches the last lines of googletest, pytest and unittest. Their groups are the
// cases that googletest passed, pytest's counts, and the cases that unittest ran and skipped.
var closingLines = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^\[  PASSED  \] (\d+) tests?\.|^=* ?(\d+ [a-z]+(?:, \d+ [a-z]+)*|no tests ran|\S+ tests? collected.*) in [\d.]+s|^Ran (\d+) tests? in .*\n\s*OK(?: \(skipped=(\d+)\))?`)
})

var pytestRan = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`passed|failed|error`) })

// ranNoCase reports whether a test that exited 0 is known to have skipped every case, or only listed them.
func ranNoCase(test result.Test) bool {
	if cases := junit.CountCases(test); cases != nil {
		return cases.AllSkipped()
	}
	var endings [][]string
	for _, attempt := range test.Attempts {
		if !attempt.TooNarrow {
			endings = append(endings, closingLines().FindAllStringSubmatch(junit.CleanText(attempt.Output), -1)...)
		}
	}
	return len(endings) > 0 && !slices.ContainsFunc(endings, func(ending []string) bool {
		passed, counts, ran, skipped := ending[1], ending[2], ending[3], ending[4]
		return passed != "" && passed != "0" || pytestRan().MatchString(counts) || ran != skipped && ran != "0"
	})
}
