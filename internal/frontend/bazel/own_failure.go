package bazel

import (
	"fmt"
	"os"
	"slices"
	"time"

	"gpushard/internal/format/bep"
	"gpushard/internal/result"
)

// OwnFailureName names the record of a failure that is no test's. No label looks like it.
const OwnFailureName = "(bazel)"

// WithOwnFailure adds a failed record if the command failed and no test shows it. CI systems read
// tests that did not run as skipped, so without it they would publish a broken build as green.
func (o Outcome) WithOwnFailure(tests []result.Test) []result.Test {
	own := result.Test{Name: OwnFailureName, Status: result.Failed, Message: fmt.Sprintf("Bazel exited with code %d", o.ExitCode)}
	switch {
	case o.ExitCode == 0 && o.Build == nil:
		own.Status, own.Message = result.Infrastructure, "Bazel succeeded, but its build events could not be read, so no test's result is known"
	case o.ExitCode == 0, slices.ContainsFunc(tests, func(test result.Test) bool { return test.Status.IsFailure() }):
		return tests
	case o.Interrupted:
		own.Status, own.Message = result.Infrastructure, "the run was cut short"
	case o.Build != nil:
		if o.Build.ExitName != "" {
			own.Message += " (" + o.Build.ExitName + ")"
		}
		detail := o.Build.Failure
		if broken := firstUnbuilt(o.Build.Targets); broken != nil {
			detail = withDetail(broken.Label+" failed to build", broken.BuildFailure)
		}
		own.Message = withDetail(own.Message, detail)
	}
	return append(tests, own)
}

func firstUnbuilt(targets []*bep.Target) *bep.Target {
	if at := slices.IndexFunc(targets, func(t *bep.Target) bool { return t.BuildFailure != "" }); at >= 0 {
		return targets[at]
	}
	return nil
}

// Refused returns the record of a run for which Bazel was never started.
func Refused(reason error) result.Run {
	host, _ := os.Hostname() // a report can do without
	now := time.Now()
	own := result.Test{Name: OwnFailureName, Status: result.Infrastructure, Message: withDetail("gpushard did not start the tests", reason.Error())}
	return result.Run{Tool: "bazel", Host: host, Start: now, End: now, Tests: []result.Test{own}}
}
