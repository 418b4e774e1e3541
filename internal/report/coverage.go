package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

// checkCoverage says what keeps the sources from holding each shard and each test exactly once.
// The shards of each suite are checked apart, so one merge can join several suites.
func checkCoverage(sources []source) (problems []string) {
	var suites []result.Part
	shards := map[result.Part][]source{}
	for _, s := range sources {
		if s.run.Part != nil {
			suite := *s.run.Part
			if suite.Number = 0; shards[suite] == nil {
				suites = append(suites, suite)
			}
			shards[suite] = append(shards[suite], s)
		}
		if notRun := namesNotRun(s.run); notRun != nil {
			how := "ended"
			if s.run.Interrupted {
				how = "was cut short"
			}
			problems = append(problems, fmt.Sprintf("the run in %s %s with %s not run: %s",
				s.dir, how, console.Count(len(notRun), "test"), sample(notRun)))
		}
	}
	for _, suite := range suites {
		for _, problem := range append(checkShards(suite, shards[suite]), checkSameCommand(shards[suite])...) {
			if len(suites) > 1 {
				problem += fmt.Sprintf(" (for the suite of %s in %s; other folders ran another list of tests or --num-shards)",
					console.Count(suite.SuiteSize, "test"), shards[suite][0].dir)
			}
			problems = append(problems, problem)
		}
	}
	return append(problems, checkDoubledTests(sources)...)
}

func namesNotRun(run result.Run) (names []string) {
	for _, test := range run.Tests {
		if test.Status == result.NotRun {
			names = append(names, test.Name)
		}
	}
	return names
}

func checkShards(suite result.Part, sources []source) (problems []string) {
	dirs, names := map[int][]string{}, map[string]bool{}
	for _, s := range sources {
		dirs[s.run.Part.Number] = append(dirs[s.run.Part.Number], s.dir)
		for _, test := range s.run.Tests {
			if !test.Extra {
				names[test.Name] = true
			}
		}
	}
	next := 1
	missingBefore := func(number int) {
		if number == next+1 {
			problems = append(problems, fmt.Sprintf("shard %d of %d is missing", next, suite.Of))
		} else if number > next {
			problems = append(problems, fmt.Sprintf("shards %d to %d of %d are missing", next, number-1, suite.Of))
		}
		next = number + 1
	}
	for _, number := range slices.Sorted(maps.Keys(dirs)) {
		if number < 1 || number > suite.Of {
			problems = append(problems, fmt.Sprintf("%s claims to be shard %d of %d", dirs[number][0], number, suite.Of))
			continue
		}
		missingBefore(number)
		if len(dirs[number]) > 1 {
			problems = append(problems, fmt.Sprintf("shard %d of %d is doubled: it is in %s", number, suite.Of, sample(dirs[number])))
		}
	}
	missingBefore(suite.Of + 1)
	switch {
	case len(names) < suite.SuiteSize:
		problems = append(problems, fmt.Sprintf("the merge is missing %d of the suite's %s",
			suite.SuiteSize-len(names), console.Count(suite.SuiteSize, "test")))
	case result.SuiteDigest(slices.Collect(maps.Keys(names))) != suite.SuiteDigest:
		problems = append(problems, fmt.Sprintf("the shards hold %s, but not exactly the suite's %d: some are missing or do not belong",
			console.Count(len(names), "test"), suite.SuiteSize))
	}
	return problems
}

func checkDoubledTests(sources []source) []string {
	dirs := map[string][]string{}
	var doubled []string
	for _, s := range sources {
		for _, test := range s.run.Tests {
			if dirs[test.Name] = append(dirs[test.Name], s.dir); len(dirs[test.Name]) == 2 && !test.Extra {
				doubled = append(doubled, test.Name)
			}
		}
	}
	if doubled == nil {
		return nil
	}
	for i, name := range doubled {
		doubled[i] = fmt.Sprintf("%s (in %s)", name, sample(dirs[name]))
	}
	return []string{fmt.Sprintf("%s doubled: %s", console.Count(len(doubled), "test"), sample(doubled))}
}

// sample lists the first few of what may be thousands.
func sample(items []string) string {
	const shown = 5
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}
