package explain

import (
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/cache/fingerprint"
)

// hostDifferences describes what two builds both recorded of their hosts, and differs.
func hostDifferences(earlier, host fingerprint.Fields) (differences []string) {
	var seen []string
	for _, name := range host.Differences(earlier) {
		old, now := earlier[name], host[name]
		if old == "" || now == "" {
			continue
		}
		// gcc, cc and $CC are usually one program, whose version line starts with the name it was called by.
		if _, version, _ := strings.Cut(now, " "); version == "" || !slices.Contains(seen, version) {
			differences, seen = append(differences, fmt.Sprintf("%s: %s, then %s", name, old, now)), append(seen, version)
		}
	}
	return differences
}

func (t *tracer) hostChanged() bool { return len(hostDifferences(t.old.Host, t.build.Host)) > 0 }

// followOtherHosts warns if builds on different hosts keep results in one cache under the same keys.
// It marks the results that another host made, so that every later build which hits them is warned too.
func (t *tracer) followOtherHosts() (warnings []string) {
	if t.old == nil {
		return nil
	}
	changed, other := t.hostChanged(), t.old.OtherHost
	if changed {
		other = t.old.Host
	}
	shared := !t.now.Executor && (t.now.Remote != "" || t.now.Disk != "") && t.otherCache() == ""
	returned := changed && len(hostDifferences(t.old.OtherHost, t.build.Host)) == 0
	for i := range t.oldActions {
		switch old := &t.oldActions[i]; {
		case !shared || returned && old.Is(fingerprint.FromOtherHost):
			old.Flags &^= fingerprint.FromOtherHost
		case changed:
			old.Flags |= fingerprint.FromOtherHost
		}
		if t.oldActions[i].Is(fingerprint.FromOtherHost) {
			t.build.OtherHost = other
		}
	}
	atRisk := false
	for i, old := range t.matches {
		if action := &t.actions[i]; shared && old != nil && sharesKey(action, old) {
			if action.Is(fingerprint.Hit) {
				action.Flags |= old.Flags & fingerprint.FromOtherHost
			}
			atRisk = atRisk || changed || action.Is(fingerprint.FromOtherHost)
		}
	}
	if differences := hostDifferences(other, t.build.Host); atRisk && len(differences) > 0 {
		return []string{"hits may be wrong: this build and an earlier one share a cache and its keys, but their hosts differ (" +
			strings.Join(differences, "; ") + "). Name the image or compiler in the key, " +
			"as with --remote_default_exec_properties=container-image=NAME, or give each its own cache"}
	}
	return nil
}

func sharesKey(a, b *fingerprint.Action) bool {
	if a.Is(fingerprint.Uncacheable) || b.Is(fingerprint.HadNoCache) {
		return false
	}
	if a.Is(fingerprint.Keyed) && b.Is(fingerprint.Keyed) {
		return a.Key == b.Key
	}
	return a.Args == b.Args && a.Env == b.Env && a.Platform == b.Platform && a.Inputs == b.Inputs
}
