package explain

import (
	"cmp"
	"fmt"
	"slices"

	"gpushard/internal/cache/fingerprint"
)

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
func (t *tracer) rank(e *Explanation, missed []causeSet) {
	r := &t.causes
	byCause, byReason := make([]tally, len(r.findings)), make([]tally, reasonCount)
	var total, wasted uint64
	for i, set := range missed {
		action, waste := &t.actions[i], true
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
			e.WastedMisses++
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
			e.Causes = append(e.Causes, t.join(ids, byReason[why]))
			continue
		}
		for _, id := range ids {
			if byCause[id].actions > 0 {
				e.Causes = append(e.Causes, t.newCause(r.findings[id], byCause[id]))
			}
		}
	}
	SortCauses(e.Causes)
}

// SortCauses puts the costliest first.
func SortCauses(causes []Cause) {
	slices.SortFunc(causes, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(b.Actions, a.Actions),
			cmp.Compare(slices.Index(kindOrder, a.Kind), slices.Index(kindOrder, b.Kind)), cmp.Compare(a.Subject, b.Subject))
	})
}

func (t *tracer) join(ids []int, total tally) Cause {
	cause := t.newCause(t.causes.findings[ids[0]], total)
	cause.Subject = fmt.Sprintf("%s and %d more", cause.Subject, len(ids)-1)
	for _, id := range ids[:min(len(ids), maxListed)] {
		cause.Subjects = append(cause.Subjects, t.causes.findings[id].subject)
	}
	return cause
}

func (t *tracer) newCause(f finding, count tally) Cause {
	if f.reason == stamped {
		f = t.inputs.status.describe(f)
	}
	cause := Cause{
		Kind: f.reason.kind(), Subject: f.subject, Actions: count.actions, Seconds: float64(count.millis) / 1000,
		Waste: f.reason.isWaste(), Old: f.old, New: f.new,
	}
	cause.Detail, cause.Fix = t.advice(f)
	for _, label := range count.targets {
		cause.Targets = append(cause.Targets, t.build.Text(label))
	}
	return cause
}
