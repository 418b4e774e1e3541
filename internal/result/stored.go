package result

import (
	"fmt"
	"slices"

	"gpushard/internal/base/secret"
)

// Hidden returns the test with no secret in its messages and output. It hides what looks like a
// credential, and the secret values of this process, of each attempt and in more.
func (t Test) Hidden(more secret.Values) Test {
	more = secret.ValuesIn().With(more)
	all := more
	t.Attempts = slices.Clone(t.Attempts)
	for i := range t.Attempts {
		t.Attempts[i].Hide(more)
		all = t.Attempts[i].Secrets
	}
	t.Message = all.Hide(t.Message)
	return t
}

// Hide adds to the attempt's Secrets, and hides them all in its message and output.
func (a *Attempt) Hide(secrets secret.Values) {
	a.Secrets = a.Secrets.With(secrets)
	a.Message, a.Output = a.Secrets.Hide(a.Message), a.Secrets.Hide(a.Output)
	a.Shortfalls = slices.Clone(a.Shortfalls)
	for i, shortfall := range a.Shortfalls {
		a.Shortfalls[i].Reason = a.Secrets.Hide(shortfall.Reason)
	}
}

// Known reports whether this release defines the status.
func (s Status) Known() bool {
	return s.IsFailure() || s == Passed || s == Flaky || s == Skipped || s == NotRun
}

// Checked returns a test that was read from a file, with an unknown status turned into a failure
// that says so. Such a status may come from damage or from a later release, and may mean anything.
func (t Test) Checked() Test {
	if !t.Status.Known() {
		t.Status, t.Message = Infrastructure, fmt.Sprintf("its status %.50q is unknown to this gpushard, so it cannot count as a pass", t.Status)
	}
	return t
}

// NeedsRerun reports whether the test failed or did not run. An unknown status counts as a failure.
func (t Test) NeedsRerun() bool { return t.Checked().Status.IsFailure() || t.Status == NotRun }
