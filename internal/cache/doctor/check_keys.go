package doctor

import (
	"slices"
	"strings"

	"gpushard/internal/cache/doctor/workflow"
	"gpushard/internal/format/bazelrc"
)

func (e *examination) checkStamp(u use) {
	stamp, _ := u.Options.Last("stamp")
	// A job that asks for a stamp itself and runs no tests is making a release.
	release := u.job != nil && !u.runsTests() && (stamp.Command == "" || stamp.Config != "")
	if !stamp.Bool() || release {
		return
	}
	e.add(stamp, Finding{
		Kind: KindStamp, Severity: Warning,
		Message: "--stamp puts the build's status in the keys of stamped targets, so they and the tests that use them miss",
		Fix:     "remove the flag, and pass --stamp only when building a release",
		rcLines: override(stamp, "--nostamp"),
	})
}

func (e *examination) checkWrapper(u use) {
	wrapper, _ := u.Options.Last("run_under")
	command := strings.TrimSpace(wrapper.Value)
	if !u.runsTests() || command == "" || bazelrc.IsLabel(command) || workflow.Opaque(command) {
		return
	}
	replaced := slices.ContainsFunc(strings.Fields(command), func(word string) bool {
		return bazelrc.IsSlotScript(word) || bazelrc.ProgramName(word) == "gpushard"
	})
	if replaced && u.call.Managed {
		return
	}
	fix := "make the wrapper a target and name its label"
	if replaced {
		fix += ", or run the tests with `gpushard bazel test`"
	}
	e.add(wrapper, Finding{
		Kind: KindUnkeyedWrapper, Severity: Warning,
		Message: "--run_under names a program and not a label: its content is not in the key, so old passes are served after it changes",
		Fix:     fix,
	})
}
