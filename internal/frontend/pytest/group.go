package pytest

import (
	"context"
	"slices"
	"strings"

	"gpushard/internal/engine/suite"
	"gpushard/internal/result"
)

// group is items that stay together, each of which may depend on those before it. That must still
// hold for one that is set aside for the whole pool. The crew lets one worker at a time into a group.
type group struct {
	// tests are in pytest's order.
	tests []*suite.Test
	// narrow holds, by index, how the items that were set aside had ended. ended holds the recorded statuses.
	narrow map[int]ending
	ended  map[int]result.Status
	// differs says that the whole pool has changed how one of the items ends.
	differs bool
}

// groupsOf returns the group of each test that has one, by index. Tests with other workarounds
// run in other workers, so they make a group of their own.
func groupsOf(tests []*suite.Test) map[int]*group {
	byKey, byIndex := map[string]*group{}, map[int]*group{}
	for _, t := range tests {
		if t.Together == "" {
			continue
		}
		key := strings.Join(append(t.Workarounds.Names(), t.Together), "\x00")
		if byKey[key] == nil {
			byKey[key] = &group{narrow: map[int]ending{}, ended: map[int]result.Status{}}
		}
		byKey[key].tests, byIndex[t.Index] = append(byKey[key].tests, t), byKey[key]
	}
	return byIndex
}

// runInGroup runs an item that was set aside after the items before it in its group. That is costly
// for a file that always skips something, so first it finds out whether the whole pool matters at all.
func (r *resident) runInGroup(ctx context.Context, turn *suite.Turn, g *group) ending {
	switch narrow := g.narrow[turn.Test.Index]; {
	case g.differs || narrow.Missing || r.lackedGPUs(narrow):
	case narrow.test.Status.IsFailure(): // it was set aside only for following a skip, which has stood
		return narrow
	default:
		alone := r.run(ctx, turn)
		if alone.test.Status == result.NotRun || alone.test.Status == narrow.test.Status &&
			slices.Equal(alone.Skips, narrow.Skips) && slices.Equal(alone.Xfails, narrow.Xfails) {
			return alone
		}
	}
	from := r.nextInGroup
	if g.differs = true; r.group != g || !r.Up() {
		from, r.left = 0, r.Stop() // it may have run some of the group out of order
	}
	at := from + slices.Index(g.tests[from:], turn.Test)
	for i, earlier := range g.tests[from:at] {
		if status := g.ended[earlier.Index]; status.IsFailure() && status != result.Failed {
			continue // it would crash or hang again, and take the state with it
		}
		test := turn.Repeat(ctx, earlier, g.tests[from+i+1], r.execute)
		if test.Status.IsFailure() && !g.ended[earlier.Index].IsFailure() {
			g.ended[earlier.Index] = test.Status
			r.failLate(earlier.Index, "this item failed when its group was run again with the whole pool\n\n"+test.Deciding().Output)
		}
	}
	end := r.run(ctx, turn)
	r.group, r.nextInGroup = g, at+1
	return end
}
