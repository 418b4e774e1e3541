package runner

import (
	"regexp"
	"sync"

	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// upholdFailure fails the last attempt if it skipped what an earlier one failed. A fault that takes
// the driver down can leave the retry with no GPU to see, and many tests then skip.
func (r *Runner) upholdFailure(job Job, attempts []result.Attempt) {
	last := &attempts[len(attempts)-1]
	if last.Status != result.Passed && last.Status != result.Skipped || last.FailedAsExpected {
		return
	}
	for _, earlier := range attempts {
		// After crowding the retry had the GPU to itself, as a plain run has, so its skip is the plain result.
		if earlier.Group != last.Group || !earlier.Status.IsFailure() || earlier.Cause == result.CauseCrowding {
			continue
		}
		if last.Status == result.Skipped || skipsFailure(*last, earlier) {
			last.Status, last.Cause, last.ExitCode, last.ToolRetried = result.Failed, result.CauseTest, result.ExitFindings, false
			last.Message = "the failure stands, since its retry skipped: " + earlier.Describe()
			r.say(job, last.Message)
			return
		}
	}
}

// skipsFailure reports whether a retry that passed skipped a case that had failed, or every case.
func skipsFailure(retry, earlier result.Attempt) bool {
	before, ran, skipped := caseStatuses(earlier), false, false
	for name, status := range caseStatuses(retry) {
		if status == result.Skipped && before[name] == result.Failed {
			return true
		}
		ran, skipped = ran || status != result.Skipped, skipped || status == result.Skipped
	}
	return skipped && !ran
}

var googletestLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\[ +(RUN|OK|SKIPPED) +\] (?:\x1b\[m)?(\S+\.\S+)`)
})

// caseStatuses reads googletest's output as well as the XML, which a crash does not leave.
func caseStatuses(attempt result.Attempt) map[string]result.Status {
	statuses := map[string]result.Status{}
	after := map[string]result.Status{"RUN": result.Failed, "OK": result.Passed, "SKIPPED": result.Skipped}
	for _, match := range googletestLine().FindAllStringSubmatch(attempt.Output, -1) {
		statuses[match[2]] = after[match[1]]
	}
	for suite := range junit.AttemptSuites(attempt) {
		for _, c := range suite.Cases {
			switch name := c.Classname + "." + c.Name; {
			case c.Failed():
				statuses[name] = result.Failed
			case c.Has(junit.Skipped):
				statuses[name] = result.Skipped
			default:
				statuses[name] = result.Passed
			}
		}
	}
	return statuses
}
