package pytest

import (
	"slices"
	"strings"
)

// uncollected ends the name of the record of a file, folder or class that could not be collected.
const uncollected = " (collection)"

// chooser returns the test of whether --rerun-failed wants an item. The items of whatever failed to
// collect last time did not run, although the report could not name them.
func (c *conversation) chooser() func(nodeID string) bool {
	broken := slices.DeleteFunc(c.Rerun.Names(), func(name string) bool { return !strings.HasSuffix(name, uncollected) })
	return func(nodeID string) bool {
		return c.Rerun.Wants(nodeID) || slices.ContainsFunc(broken, func(name string) bool {
			node := strings.TrimSuffix(name, uncollected)
			return (node == "." || strings.HasPrefix(nodeID, node)) && c.Rerun.Wants(name)
		})
	}
}
