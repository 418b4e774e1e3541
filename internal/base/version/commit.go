package version

import (
	"runtime/debug"
	"strings"
)

// stamped is set by scripts/release, and by 'git archive' through .gitattributes.
var stamped = "$Format:%H$"

// Commit returns the commit that this program was built from. It is empty if that is unknown, or
// if the tree had changes.
func Commit() string {
	settings := map[string]string{}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			settings[setting.Key] = setting.Value
		}
	}
	switch {
	case !strings.HasPrefix(stamped, "$"):
		return stamped
	case settings["vcs.modified"] == "false":
		return settings["vcs.revision"]
	}
	return ""
}
