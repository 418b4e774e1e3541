package bazel

import (
	"slices"

	"gpushard/internal/engine/session"
	"gpushard/internal/result"
)

// narrowTo puts the tests of --rerun-failed in place of the command's patterns. After a failure that
// was no test's the patterns stay, and Bazel's cache spares the tests that passed.
func (c *Command) narrowTo(rerun *session.Rerun) {
	var labels []string
	for _, name := range rerun.Names() {
		if rerun.Wants(name) {
			labels = append(labels, labelOf(result.Test{Name: name}))
		}
	}
	if len(labels) > 0 && !rerun.Incomplete {
		c.Line = c.lineFor(slices.Compact(labels))
	}
}
