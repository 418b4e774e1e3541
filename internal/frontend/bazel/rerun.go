package bazel

import (
	"slices"

	"gpushard/internal/engine/session"
)

// narrowTo puts those of the command's tests that --rerun-failed wants in place of its patterns, and
// reports whether there is anything to run. After a failure that was no test's, or if the command's
// tests are not known, the patterns stay, and Bazel's cache spares the tests that passed.
func (c *Command) narrowTo(rerun *session.Rerun, tests []plannedTest) ([]plannedTest, bool) {
	if rerun.Incomplete || c.queryFailure != nil {
		rerun.Found(rerun.Names()...)
		return tests, true
	}
	names := map[string][]string{}
	for _, name := range rerun.Names() {
		label := plainLabel(labelIn(name))
		names[label] = append(names[label], name)
	}
	tests = slices.DeleteFunc(tests, func(test plannedTest) bool { return test.filtered || names[test.label] == nil })
	var labels []string
	for _, test := range tests {
		labels = append(labels, labelIn(names[test.label][0]))
		rerun.Found(names[test.label]...)
	}
	c.Line = c.lineFor(labels)
	return tests, len(tests) > 0
}
