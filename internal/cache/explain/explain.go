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
const maxAge = 50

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
	t.matchActions()

	explanation := Explanation{FormatVersion: FormatVersion, Build: build.ID, Spawns: len(t.actions), Causes: []Cause{}}
	for i := range t.actions {
		if t.actions[i].Is(fingerprint.Hit) {
			explanation.Hits++
		}
	}
	explanation.Misses = explanation.Spawns - explanation.Hits
	explanation.UpToDate = explanation.Spawns == 0 && build.Damage == "" && (build.Setup == nil || build.Setup.Spawns == 0)
	explanation.Warnings = t.warnings(explanation)
	if explanation.Misses > 0 {
		t.causes.rank(&explanation, build, t.traceMisses(explanation.Hits > 0, ask))
	}
	t.inherit()
	return explanation, nil
}

func (t *tracer) warnings(e Explanation) []string {
	var warnings []string
	if t.build.Damage != "" {
		warnings = append(warnings, fmt.Sprintf("the log is truncated or damaged (%s); only its first %s could be read",
			t.build.Damage, console.Count(e.Spawns, "spawn")))
	} else if e.Spawns == 0 && !e.UpToDate {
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
	for _, match := range t.matches {
		if match != nil {
			superseded[identityOf(match)] = true
		}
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
			action.Flags &^= stale
			t.build.Actions = append(t.build.Actions, action)
		}
	}
}
