package bazel

import (
	"fmt"
	"slices"

	"gpushard/internal/format/bep"
	"gpushard/internal/result"
)

// OwnFailureName names the record of a failure that is no test's. No label looks like it.
const OwnFailureName = "(bazel)"

// WithOwnFailure returns the tests, and a failed record if the command failed and no test shows it. CI systems read
// tests that did not run as skipped, so without it they would publish a broken build as green.
func (o Outcome) WithOwnFailure() []result.Test {
	tests := o.Tests
	own := result.Test{Name: OwnFailureName, Status: result.Failed, Message: fmt.Sprintf("Bazel exited with code %d", o.ExitCode)}
	switch {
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
