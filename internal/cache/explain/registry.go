package explain

import (
	"slices"

	"gpushard/internal/cache/fingerprint"
)

const (
	// A reason with more than maxSubjects subjects, such as 500 edited files, is shown as one cause.
	// An action therefore needs to carry only a few more than that, which keeps tracing linear.
	maxSubjects     = 5
	maxCarried      = 2 * maxSubjects
	maxCarriedNames = 64
	maxListed       = 10
	maxTargets      = 5
)

// finding is a root as the tracer meets it. Those with one reason and subject are one cause.
type finding struct {
	reason          reason
	subject         string
	old, new, about string
	// maybeUnkeyed marks a change in the rules for all tests, of which each has only its own part in its key.
	maybeUnkeyed bool
	// sameOptions is set when no option that differs can have changed the action.
	sameOptions bool
	// action is the first that had it, where the advice depends on that.
	action *fingerprint.Action
}

type causeID int32

// causeSet is sorted, never changed once made, and nil when empty.
type causeSet []causeID

type causeKey struct {
	reason  reason
	subject string
}

// registry numbers the causes.
type registry struct {
	findings []finding
	sets     map[causeKey]causeSet
}

func (r *registry) kind(id causeID) Kind { return r.findings[id].reason.kind() }

// add returns the set of just this cause. The first finding's values stand for the cause.
func (r *registry) add(f finding) causeSet {
	key := causeKey{f.reason, f.subject}
	if f.reason == testVariableChanged {
		key.reason = buildVariableChanged // one variable is one cause
	}
	set, ok := r.sets[key]
	if !ok {
		if r.sets == nil {
			r.sets = map[causeKey]causeSet{}
		}
		set = causeSet{causeID(len(r.findings))}
		r.sets[key], r.findings = set, append(r.findings, f)
	} else if first := &r.findings[set[0]]; first.reason == testVariableChanged && f.reason == buildVariableChanged {
		*first = f
	}
	return set
}

func (r *registry) union(a, b causeSet) causeSet {
	if len(a) < len(b) {
		a, b = b, a
	}
	for _, id := range b {
		at, found := slices.BinarySearch(a, id)
		if !found && r.hasRoom(a, r.findings[id].reason) {
			a = slices.Concat(a[:at], causeSet{id}, a[at:])
		}
	}
	return a
}

func (r *registry) hasRoom(set causeSet, why reason) bool {
	room := maxCarried
	if !why.joins() {
		room = maxCarriedNames
	}
	for _, id := range set {
		if r.findings[id].reason == why {
			room--
		}
	}
	return room > 0
}
