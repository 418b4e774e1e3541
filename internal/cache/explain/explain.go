package explain

import (
	"fmt"
	"slices"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/cache/store"
)

// An incremental build logs only what it ran, so its fingerprint inherits the rest from the one
// before, for this many builds.
const maxAge = 250

// AskCache says what the cache now holds for each action.
type AskCache func([]store.Digest) []store.State

// Explain traces each miss of a build to its root by comparing it with an earlier one, which it
// uses up. Both earlier and ask may be nil. The build inherits the actions that it did not log.
func Explain(build, earlier *fingerprint.Build, ask AskCache) (Explanation, error) {
	t := &tracer{build: build, actions: build.Own()}
	if earlier != nil {
		var err error
		if t.oldActions, err = build.Absorb(earlier); err != nil {
			return Explanation{}, err
		}
		t.old = &earlier.Facts
	}
	t.now, t.before, t.lost = inForceOf(&build.Facts), inForceOf(t.old), map[int]bool{}
	build.OptionSums = []fingerprint.OptionSum{t.now.sum()}
	t.matchActions()
	t.disownLostHits()

	explanation := Explanation{FormatVersion: FormatVersion, Build: build.ID, Spawns: len(t.actions), Causes: []Cause{}}
	for i := range t.actions {
		if t.actions[i].Is(fingerprint.Hit) {
			explanation.Hits++
		}
	}
	explanation.Misses = explanation.Spawns - explanation.Hits
	explanation.UpToDate = explanation.Spawns == 0 && build.Damage == "" && (build.Setup == nil || build.Setup.Spawns == 0)
	explanation.Warnings = t.logWarnings(explanation)
	if explanation.Misses > 0 {
		t.rank(&explanation, t.traceMisses(explanation.Hits > 0, ask))
	}
	t.addUnloggedFault(&explanation)
	explanation.Warnings = slices.Concat(explanation.Warnings, t.cacheWarnings(explanation), t.followOtherHosts())
	t.inherit()
	return explanation, nil
}

// cacheWarnings tell of faults of the cache that no cause shows.
func (t *tracer) cacheWarnings(e Explanation) (warnings []string) {
	if t.now.Error != "" && !slices.ContainsFunc(e.Causes, func(c Cause) bool { return c.Kind == CacheError }) {
		warnings = append(warnings, t.now.Error+": "+t.errorDetail(t.now.Error)+" "+t.errorFix(t.now.Error))
	}
	if t.now.DefaultCache && t.now.InCI && t.old == nil && e.Hits == 0 && e.Misses > 0 {
		warnings = append(warnings, cacheDies+". "+keepCache)
	}
	return warnings
}

func (t *tracer) logWarnings(e Explanation) []string {
	var warnings []string
	if t.build.Damage != "" {
		warnings = append(warnings, fmt.Sprintf("the log is truncated or damaged (%s); only its first %s could be read",
			t.build.Damage, console.Count(e.Spawns, "spawn")))
	} else if e.Spawns == 0 && !e.UpToDate && !t.now.Stopped {
		warnings = append(warnings, fmt.Sprintf("the log is empty, but Bazel counted %s", console.Count(t.build.Setup.Spawns, "spawn")))
	}
	switch {
	case t.old == nil || e.Misses == 0:
	case t.old.Damage != "":
		warnings = append(warnings, fmt.Sprintf("the earlier log is truncated or damaged (%s); only its first %s could be read",
			t.old.Damage, console.Count(len(t.oldActions), "spawn")))
	case len(t.oldActions) == 0:
		warnings = append(warnings, "the earlier build was up to date and logged nothing; compare with one from a fresh output base")
	}
	return warnings
}

func (t *tracer) inherit() {
	if t.old == nil {
		return
	}
	superseded := map[identity]bool{}
	// An action of another configuration stays, for the build that returns to it.
	for i := range t.actions {
		superseded[identityOf(&t.actions[i])] = true
	}
	// What went into another cache says nothing of what this one should hold.
	var stale fingerprint.Flags
	if t.otherCache() != "" {
		stale = fingerprint.SetupKnown | fingerprint.Hit
	}
	t.build.Actions = slices.Clip(t.actions)
	for _, action := range t.oldActions {
		if !superseded[identityOf(&action)] && action.Age < maxAge && len(t.build.Actions) < fingerprint.MaxActions {
			action.Age++
			if action.Flags &^= stale; t.releaseChanged() {
				action.Flags |= fingerprint.FromOtherRelease
			}
			t.build.Actions = append(t.build.Actions, action)
		}
	}
	t.build.OptionSums = append(t.build.OptionSums, t.old.OptionSums[:min(len(t.old.OptionSums), maxAge)]...)
	t.build.InheritContents(t.old)
}
