package report

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

const maxGroupMessage = 300

// FailureGroup is the tests that failed with one message.
type FailureGroup struct {
	Message string   `json:"message"`
	Tests   []string `json:"tests"`

	members []result.Test
}

// groupFailures puts each failed test in a group, the largest first. One with no message is alone in its group.
func groupFailures(tests []result.Test) (groups []FailureGroup) {
	positions := map[string]int{}
	for _, test := range tests {
		if !test.Status.IsFailure() {
			continue
		}
		message := failureMessage(test)
		at, seen := positions[message]
		if !seen || message == "" {
			at, groups = len(groups), append(groups, FailureGroup{Message: message})
			positions[message] = at
		}
		groups[at].Tests, groups[at].members = append(groups[at].Tests, test.Name), append(groups[at].members, test)
	}
	slices.SortStableFunc(groups, func(a, b FailureGroup) int { return cmp.Compare(len(b.Tests), len(a.Tests)) })
	return groups
}

type patterns struct{ location, ctestMatch, scaffolding, heading, complaint *regexp.Regexp }

var messagePatterns = sync.OnceValue(func() patterns {
	return patterns{
		location:   regexp.MustCompile(`^(?:\S+:\d+(?::\d+)?:?|unknown file) +`),
		ctestMatch: regexp.MustCompile(`^(?:PASS|FAIL)_REGULAR_EXPRESSION `),
		// What lit and the shell print around every failing command, and lines with no letter.
		scaffolding: regexp.MustCompile(`^(?:[+$#] |: 'RUN|RUN: |Command (?:Output|Line)|Exit Code: |Script:|error: command failed with|note: command had no|\PL*$)|# RUN: at line`),
		// googletest and Catch2 give a failure's place on one line, and its text on the next ones.
		heading:   regexp.MustCompile(`^(?:\S+:\d+|unknown file): (?:Failure|FAILED:)$`),
		complaint: regexp.MustCompile(`error:|Error:|ERROR:|^E {3}`),
	}
})

// failureMessage says why a test failed, without the place in its source, so that tests with one
// cause have one message. An exit code, a bare FAIL or a pattern that a whole suite shares says too
// little: the output's error stands in.
func failureMessage(test result.Test) string {
	attempt, is := test.Deciding(), messagePatterns()
	message := cmp.Or(attempt.Message, test.Message)
	onlyExitCode := result.Attempt{Status: result.Failed, ExitCode: attempt.ExitCode}.Describe()
	switch {
	case test.Status == result.Failed && test.Cases != nil && len(test.Cases.Failing) > 0:
		message = test.Cases.Failing[0].Message
	case message == "" || message == onlyExitCode || message == result.LitResult("FAIL") || is.ctestMatch.MatchString(message):
		message = errorText(attempt.Output)
	}
	message = is.location.ReplaceAllString(message, "")
	return strings.ToValidUTF8(message[:min(len(message), maxGroupMessage)], "")
}

// errorText returns the first error in the output, or else the last line that says anything.
func errorText(output string) (text string) {
	is := messagePatterns()
	announced, underHeading := false, false // lit repeats a command on the line after its number
	for line := range strings.Lines(junit.CleanText(output)) {
		isCommand := announced && !strings.HasPrefix(line, "# ")
		announced = strings.HasPrefix(line, "# RUN: at line")
		switch line = strings.TrimSpace(strings.TrimPrefix(line, "# | ")); {
		case underHeading && (line == "" || strings.HasPrefix(line, "[  ") || is.heading.MatchString(line) || len(text) > maxGroupMessage):
			return text
		case underHeading:
			text = strings.TrimSpace(text + " " + line)
		case is.heading.MatchString(line):
			text, underHeading = "", true
		case isCommand || is.scaffolding.MatchString(line):
		case is.complaint.MatchString(line):
			return line
		default:
			text = line
		}
	}
	return text
}
