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
}

type failureGroup struct {
	message string
	tests   []result.Test
}

// groupFailures puts each failed test in a group, the largest first. One with no message is alone in its group.
func groupFailures(tests []result.Test) (groups []failureGroup) {
	positions := map[string]int{}
	for _, test := range tests {
		if !test.Status.IsFailure() {
			continue
		}
		message := failureMessage(test)
		at, seen := positions[message]
		if !seen || message == "" {
			at, groups = len(groups), append(groups, failureGroup{message: message})
			positions[message] = at
		}
		groups[at].tests = append(groups[at].tests, test)
	}
	slices.SortStableFunc(groups, func(a, b failureGroup) int { return cmp.Compare(len(b.tests), len(a.tests)) })
	return groups
}

var messagePatterns = sync.OnceValues(func() (location, scaffolding *regexp.Regexp) {
	return regexp.MustCompile(`^\S+:\d+(?::\d+)?:? +`),
		// What lit and the shell print around every failing command, and lines with no letter.
		regexp.MustCompile(`^(?:[+$#] |: 'RUN|RUN: |Command (?:Output|Line)|Exit Code: |Script:|error: command failed with|note: command had no|\PL*$)|# RUN: at line`)
})

// failureMessage says why a test failed, without the place in its source, so that tests with one
// cause have one message. An exit code or a bare FAIL says too little: the output's error stands in.
func failureMessage(test result.Test) string {
	attempt := test.Deciding()
	message := cmp.Or(attempt.Message, test.Message)
	onlyExitCode := result.Attempt{Status: result.Failed, ExitCode: attempt.ExitCode}.Describe()
	switch {
	case test.Status == result.Failed && test.Cases != nil && len(test.Cases.Failing) > 0:
		message = test.Cases.Failing[0].Message
	case message == "" || message == onlyExitCode || message == result.LitResult("FAIL"):
		message = errorLine(attempt.Output)
	}
	location, _ := messagePatterns()
	message = location.ReplaceAllString(message, "")
	return strings.ToValidUTF8(message[:min(len(message), maxGroupMessage)], "")
}

// errorLine returns the first line of output that speaks of an error, or else the last that says anything.
func errorLine(output string) (last string) {
	_, scaffolding := messagePatterns()
	announced := false // lit repeats a command on the line after its number
	for line := range strings.Lines(junit.CleanText(output)) {
		isCommand := announced && !strings.HasPrefix(line, "# ")
		announced = strings.HasPrefix(line, "# RUN: at line")
		if line = strings.TrimSpace(strings.TrimPrefix(line, "# | ")); isCommand || scaffolding.MatchString(line) {
			continue
		}
		if last = line; strings.Contains(line, "error:") || strings.Contains(line, "Error:") || strings.Contains(line, "ERROR:") {
			break
		}
	}
	return last
}
