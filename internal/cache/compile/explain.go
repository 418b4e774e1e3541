package compile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/explain"
	"gpushard/internal/format/ccache"
)

const (
	// A reason with more subjects than this, such as 500 edited files, is shown as one cause.
	maxSubjects = 5
	maxListed   = 10
	maxTargets  = 5
)

// explainBuild traces each miss to its root. earlier and totals may be nil. The build gets the
// results that had to be inferred, and inherits the objects that it did not compile.
func explainBuild(b, earlier *build, totals *ccache.Totals) explain.Explanation {
	var old []object
	if earlier != nil {
		old = b.adopt(earlier, earlier.Objects)
		*earlier = build{} // the comparison needs only the copy
	}
	t := newTracer(b, old)
	e := newExplanation()
	e.Build, e.Spawns, e.Warnings = b.ID, len(b.Objects), t.inferResults(totals)

	var byFinding []tally
	var byReason [reasonCount]tally
	var total, wasted int64
	for i := range b.Objects {
		o := &b.Objects[i]
		if o.Result == ccache.Hit {
			e.Hits++
			continue
		}
		found := t.differences(o)
		if len(found) == 0 {
			found = []int{t.whyAbsent()}
		}
		byFinding = append(byFinding, make([]tally, len(t.findings)-len(byFinding))...)
		waste := true
		for _, id := range found {
			why := t.findings[id].reason
			byFinding[id].count(o)
			byReason[why].count(o)
			waste = waste && reasons[why].waste
		}
		if e.Misses, total = e.Misses+1, total+o.Millis; waste {
			e.WastedMisses, wasted = e.WastedMisses+1, wasted+o.Millis
		}
	}
	e.Seconds, e.WastedSeconds = float64(total)/1000, float64(wasted)/1000
	e.Causes = t.causes(byFinding, byReason)
	b.inherit(old)
	return e
}

func newExplanation() explain.Explanation {
	return explain.Explanation{FormatVersion: explain.FormatVersion, Tool: explain.Ninja, Causes: []explain.Cause{}}
}

// countOnly explains as much as can be of compiles that no ninja log has.
func countOnly(results map[string][]ccache.Result) explain.Explanation {
	e := newExplanation()
	for _, result := range slices.Concat(slices.Collect(maps.Values(results))...) {
		if e.Spawns++; result == ccache.Hit {
			e.Hits++
		}
	}
	if e.Misses = e.Spawns - e.Hits; e.Misses > 0 {
		e.Causes = append(e.Causes, explain.Cause{
			Kind: explain.Unknown, Subject: "no ninja log", Actions: e.Misses,
			Detail: "ccache counted these, but no ninja build folder that has them was found.",
			Fix:    "Configure with `cmake -G Ninja`, in a folder inside the checkout.",
		})
	}
	return e
}

// inferResults fills in the results that the launcher did not give, and says so. Objects in which
// something differs are the likeliest misses, and then the slowest.
func (t *tracer) inferResults(totals *ccache.Totals) (warnings []string) {
	var differing, same []*object
	for i := range t.Objects {
		o := &t.Objects[i]
		switch {
		case t.Setups.All[o.Setup].Launcher.Name == "":
			o.Result = ccache.Miss
		case o.Result != "" || totals != nil && t.takeRefusal(o, totals):
		case len(t.differences(o)) > 0:
			differing = append(differing, o)
		default:
			same = append(same, o)
		}
	}
	slowestFirst := func(a, b *object) int { return cmp.Compare(b.Millis, a.Millis) }
	slices.SortStableFunc(differing, slowestFirst)
	slices.SortStableFunc(same, slowestFirst)
	unknown, misses := slices.Concat(differing, same), len(differing)
	if len(unknown) == 0 {
		return nil
	}
	warning := fmt.Sprintf("the launcher gave no result for %s, so those that differ from the earlier build are inferred to have missed",
		console.Count(len(unknown), "object"))
	// A server that was restarted has counted only some of them.
	counted := totals != nil && totals.Hits+totals.Misses >= len(unknown)
	if counted {
		// The totals also count CMake's trial compiles, so each is only an upper bound.
		misses = max(min(totals.Misses, len(differing)), len(unknown)-totals.Hits)
		warning = "sccache gives only totals, so which objects missed is inferred from what differs and from their times"
	}
	for i, o := range unknown {
		if o.Result = ccache.Hit; i < misses {
			o.Result = ccache.Miss
		}
	}
	if counted && (misses == 0 || misses == len(unknown)) {
		return nil
	}
	return []string{warning}
}

// takeRefusal gives an object the flag that sccache refused, if it has one.
func (t *tracer) takeRefusal(o *object, totals *ccache.Totals) bool {
	for flag := range totals.Refused {
		if _, has := t.wordWith(o, flag); has && len(flag) > len("-E") {
			o.Result = ccache.Result(flag)
			return true
		}
	}
	return false
}

type tally struct {
	objects []*object
	actions int
	millis  int64
	last    *object
}

func (t *tally) count(o *object) {
	if t.last == o {
		return
	}
	t.actions, t.millis, t.last = t.actions+1, t.millis+o.Millis, o
	if len(t.objects) < maxTargets {
		t.objects = append(t.objects, o)
	}
}

func (t *tracer) causes(byFinding []tally, byReason [reasonCount]tally) []explain.Cause {
	var members [reasonCount][]int
	for id, count := range byFinding {
		if why := t.findings[id].reason; count.actions > 0 {
			members[why] = append(members[why], id)
		}
	}
	causes := []explain.Cause{}
	for why, ids := range members {
		slices.SortStableFunc(ids, func(a, b int) int { return cmp.Compare(byFinding[b].millis, byFinding[a].millis) })
		if len(ids) <= maxSubjects {
			for _, id := range ids {
				causes = append(causes, t.findings[id].cause(byFinding[id]))
			}
			continue
		}
		joined := t.findings[ids[0]].cause(byReason[why])
		joined.Subject = fmt.Sprintf("%s and %d more", joined.Subject, len(ids)-1)
		for _, id := range ids[:min(len(ids), maxListed)] {
			joined.Subjects = append(joined.Subjects, t.findings[id].subject)
		}
		causes = append(causes, joined)
	}
	explain.SortCauses(causes)
	return causes
}

func (f finding) cause(count tally) explain.Cause {
	cause := explain.Cause{
		Kind: reasons[f.reason].kind, Waste: reasons[f.reason].waste, Subject: f.subject, Old: f.old, New: f.new,
		Actions: count.actions, Seconds: float64(count.millis) / 1000,
	}
	cause.Detail, cause.Fix = f.advice()
	for _, o := range count.objects {
		cause.Targets = append(cause.Targets, o.Output)
	}
	return cause
}

func (b *build) inherit(earlier []object) {
	identity := func(o object) [2]string { return [2]string{b.Setups.All[o.Setup].Folder, o.Output} }
	superseded := map[[2]string]bool{}
	for _, o := range b.Objects {
		superseded[identity(o)] = true
	}
	for _, o := range earlier {
		if !superseded[identity(o)] && o.Age < maxAge {
			o.Age++
			b.Objects = append(b.Objects, o)
		}
	}
}
