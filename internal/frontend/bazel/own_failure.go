package bazel

import (
	"fmt"
	"slices"

	"gpushard/internal/engine/session"
	"gpushard/internal/format/bep"
	"gpushard/internal/result"
)

// Bazel's codes for a build that failed, and for one in which only tests did.
const (
	exitBuildFailed = 1
	exitTestsFailed = 3
)

// WithOwnFailure returns the tests, and a failed record if the command failed in a way that no test shows.
// Without it CI would publish a broken build as green, and --rerun-failed would pass once the tests did.
func (o Outcome) WithOwnFailure() []result.Test {
	own := result.Test{Name: session.OwnFailureName("bazel"), Status: result.Failed, Message: fmt.Sprintf("Bazel exited with code %d", o.ExitCode)}
	switch {
	case o.ExitCode == 0, o.onlyTestsFailed():
		return o.Tests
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
	return append(o.Tests, own)
}

// onlyTestsFailed reports whether mending the tests on record would make the command pass.
func (o Outcome) onlyTestsFailed() bool {
	if o.Build == nil || o.Build.PatternFailed || len(failedLabels(o.Tests)) == 0 {
		return false
	}
	brokenTest := false
	for _, t := range o.Build.Targets {
		broken := t.BuildFailure != "" || t.RunFailure != "" || t.Aborted != "" && t.Aborted != "SKIPPED"
		if broken && !t.IsTest {
			return false
		}
		brokenTest = brokenTest || broken
	}
	return o.ExitCode == exitTestsFailed || o.ExitCode == exitBuildFailed && brokenTest
}

func firstUnbuilt(targets []*bep.Target) *bep.Target {
	if at := slices.IndexFunc(targets, func(t *bep.Target) bool { return t.BuildFailure != "" }); at >= 0 {
		return targets[at]
	}
	return nil
}
