package lit

import (
	"fmt"
	"slices"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/runner"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// maxPassOutput is how much of a pass's output the record keeps. lit repeats the whole script
// there, and a suite can have 100,000 tests.
const maxPassOutput = 4 << 10

// tellLit gives lit the result to display.
func (j *job) tellLit(test result.Test) {
	if test.Status == result.NotRun {
		return // lit calls a test with no result skipped
	}
	if test.Status == result.Infrastructure && !j.selection.ShowsFailures {
		j.Console.Printf("%s could not run: %s", console.Printable(test.Name), test.Message)
	}
	body, blobs := resultMessage(test)
	body["test"] = j.listed.Index
	if j.progress {
		j.Console.Above(func() { j.call("result", body, blobs...) })
	} else {
		_ = j.channel.Send("result", body, blobs...) // if lit has gone, its conversation says so
	}
}

// verdictOf turns lit's result for one attempt into the runner's terms.
func verdictOf(outcome proc.Outcome, ran execution, attempt runner.Attempt, googletest bool) runner.Verdict {
	verdict := runner.Verdict{Outcome: outcome, Cases: casesAsXML(ran.cases), Detail: ran}
	switch {
	case ran.OtherGroup || len(ran.cases) > 0 && verdict.Cases == nil && attempt.Group != "":
		verdict.Selected = runner.SelectedNone
	case googletest:
		verdict.Selected = runner.SelectedSome
	}
	switch {
	case ran.Failure:
		verdict.Message = result.LitResult(ran.Code)
	case ran.Code == "FLAKYPASS":
		verdict.Status, verdict.Message = result.Flaky, "passed when lit retried it"
	case slices.Contains([]string{"UNSUPPORTED", "SKIPPED", "EXCLUDED"}, ran.Code):
		verdict.Status, verdict.Message = result.Skipped, result.LitResult(ran.Code)
	}
	return verdict
}

// resultMessage returns the message that gives lit a test's result: the deciding attempt's output and
// pickled result, then the googletest results of each group.
func resultMessage(test result.Test) (body map[string]any, blobs [][]byte) {
	var deciding result.Attempt
	var decidingRun execution
	var cases [][]byte
	var took time.Duration
	weight := func(s result.Status) int {
		return slices.Index([]result.Status{result.Skipped, result.Passed, test.Status}, s)
	}
	for i, attempt := range test.Attempts {
		if i+1 < len(test.Attempts) && test.Attempts[i+1].Group == attempt.Group {
			continue // retried
		}
		ran, _ := attempt.Detail.(execution) // an attempt that never started has none
		if cases == nil || weight(attempt.Status) > weight(deciding.Status) {
			deciding, decidingRun = attempt, ran
		}
		cases, took = append(cases, ran.cases), took+attempt.Duration()
	}

	body, output := map[string]any{}, decidingRun.output
	if len(decidingRun.state) == 0 || len(cases) > 1 {
		body["seconds"] = took.Seconds()
	}
	switch {
	case test.Status == result.Flaky && decidingRun.Code == "PASS":
		body["code"] = "FLAKYPASS"
	case len(decidingRun.state) > 0 && (decidingRun.Failure || !test.Status.IsFailure()):
	case test.Status == result.Skipped:
		body["code"], output = "SKIPPED", []byte(test.Message)
	default:
		body["code"], output = "UNRESOLVED", fmt.Appendf(slices.Clip(output), "\nlitshim: %s\n", deciding.Message)
		if test.Status == result.TimedOut {
			body["code"] = "TIMEOUT"
		}
	}
	if test.Status.IsFailure() && decidingRun.label != "" {
		body["label"] = "litshim: " + decidingRun.label + "\n"
	}
	return body, append([][]byte{output, decidingRun.state}, cases...)
}
