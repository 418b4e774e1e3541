package explain

import (
	"cmp"
	"fmt"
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

type tally struct {
	actions int
	millis  uint64
	targets []fingerprint.Ref
	// last is 1 more than the action counted last, so that none counts twice.
	last int
}

func (t *tally) count(i int, action *fingerprint.Action) {
	if t.last == i+1 {
		return
	}
	t.actions, t.millis, t.last = t.actions+1, t.millis+uint64(action.Millis), i+1
	if len(t.targets) < maxTargets && action.Label != 0 && !slices.Contains(t.targets, action.Label) {
		t.targets = append(t.targets, action.Label)
	}
}

// rank fills in an explanation's causes and times from the causes of each action.
func (r *registry) rank(e *Explanation, build *fingerprint.Build, missed []causeSet) {
	byCause, byReason := make([]tally, len(r.findings)), make([]tally, reasonCount)
	var total, wasted uint64
	for i, set := range missed {
		action, waste := &build.Actions[i], true
		for _, id := range set {
			byCause[id].count(i, action)
			byReason[r.findings[id].reason].count(i, action)
			waste = waste && r.findings[id].reason.isWaste()
		}
		if set != nil {
			total += uint64(action.Millis)
		}
		if set != nil && waste {
			wasted += uint64(action.Millis)
		}
	}
	e.Seconds, e.WastedSeconds = float64(total)/1000, float64(wasted)/1000

	members := make([][]int, reasonCount)
	for id, f := range r.findings {
		members[f.reason] = append(members[f.reason], id)
	}
	for why, ids := range members {
		slices.SortStableFunc(ids, func(a, b int) int { return cmp.Compare(byCause[b].millis, byCause[a].millis) })
		if len(ids) > maxSubjects && reason(why).joins() && byReason[why].actions > 0 {
			e.Causes = append(e.Causes, r.join(ids, byReason[why], build))
			continue
		}
		for _, id := range ids {
			if byCause[id].actions > 0 {
				e.Causes = append(e.Causes, newCause(r.findings[id], byCause[id], build))
			}
		}
	}
	slices.SortFunc(e.Causes, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(b.Actions, a.Actions),
			cmp.Compare(slices.Index(kindOrder, a.Kind), slices.Index(kindOrder, b.Kind)), cmp.Compare(a.Subject, b.Subject))
	})
}

func (r *registry) join(ids []int, total tally, build *fingerprint.Build) Cause {
	cause := newCause(r.findings[ids[0]], total, build)
	cause.Subject = fmt.Sprintf("%s and %d more", cause.Subject, len(ids)-1)
	for _, id := range ids[:min(len(ids), maxListed)] {
		cause.Subjects = append(cause.Subjects, r.findings[id].subject)
	}
	return cause
}

func newCause(f finding, t tally, build *fingerprint.Build) Cause {
	cause := Cause{
		Kind: f.reason.kind(), Subject: f.subject, Actions: t.actions, Seconds: float64(t.millis) / 1000,
		Waste: f.reason.isWaste(), Old: f.old, New: f.new,
	}
	cause.Detail, cause.Fix = f.advice()
	for _, label := range t.targets {
		cause.Targets = append(cause.Targets, build.Text(label))
	}
	return cause
}
