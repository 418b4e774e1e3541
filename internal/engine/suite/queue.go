package suite

import "slices"

// limits say how many of a suite's tests may be under way.
type limits struct {
	slots   int // tests that hold or await a lease
	cores   int
	workers int // the user's -j, or 0
	// These are as in Stages, and 0 for tests that have none.
	preparers, ahead int
}

// lane holds the tests that wait for the same things, in order.
type lane struct {
	laneKey
	tests []*Test
}

type laneKey struct {
	needsGPU, spare, unproven bool
	group                     string
}

// queue decides which test starts next: the first in order that has room. A test that waits for its
// group or for a GPU holds back no test that needs neither.
type queue struct {
	limits
	lanes []*lane

	inGroup      map[string]int
	onGPU, onCPU int // under way
	spares       int // those of onCPU that would take a slot, if it were not for the history
	guesser      guesser
	gpuTestsLeft int // under way or not started
	// blocked counts tests under way that are waiting for a lease, and so use no core.
	blocked int

	// Tests with stages join a lane once they are prepared. They are not under way before that, or while they are checked.
	unprepared          []*Test
	preparing, checking int
	ranked, started     int // how many have joined a lane, and left it
}

func newQueue(tests []*Test, l limits) *queue {
	q := &queue{limits: l, inGroup: map[string]int{}, guesser: guesser{folders: map[string]*evidence{}}}
	for _, t := range tests {
		if t.Group == "" && t.Needs.Locks != "" { // or they would fill the slots while they wait for each other
			t.Group, t.GroupLimit = "locks "+t.Needs.Locks, 1
		}
		if q.guesser.note(t); t.takesSlot() {
			q.gpuTestsLeft++
		}
		if q.preparers > 0 {
			q.unprepared = append(q.unprepared, t)
		} else {
			q.join(t)
		}
	}
	return q
}

func (q *queue) join(t *Test) {
	t.rank, q.ranked = q.ranked, q.ranked+1
	key := laneKey{t.needsGPU(), t.Needs.Learned.Spare, t.Needs.Learned.Unproven, t.Group}
	i := slices.IndexFunc(q.lanes, func(l *lane) bool { return l.laneKey == key })
	if i < 0 {
		i, q.lanes = len(q.lanes), append(q.lanes, &lane{laneKey: key})
	}
	q.lanes[i].tests = append(q.lanes[i].tests, t)
}

// nextToPrepare is next for the stage before a lane. Its test must be given to prepared.
func (q *queue) nextToPrepare() *Test {
	if len(q.unprepared) == 0 || q.preparing >= q.preparers || q.preparing+q.ranked-q.started >= q.ahead {
		return nil
	}
	t := q.unprepared[0]
	q.unprepared, q.preparing = q.unprepared[1:], q.preparing+1
	return t
}

func (q *queue) prepared(t *Test, goesOn bool) {
	if q.preparing--; goesOn {
		q.join(t)
	} else if t.takesSlot() {
		q.gpuTestsLeft--
	}
}

// left returns the tests that wait.
func (q *queue) left() (tests []*Test) {
	for _, l := range q.lanes {
		tests = append(tests, l.tests...)
	}
	return append(tests, q.unprepared...)
}

// width is the most tests that can be under way.
func (q *queue) width() int {
	width := min(q.slots, q.gpuTestsLeft)
	if slices.ContainsFunc(q.lanes, func(l *lane) bool { return !l.needsGPU }) {
		width = max(q.cores, width+1)
	}
	if slices.ContainsFunc(q.lanes, func(l *lane) bool { return l.spare }) {
		width = max(q.cores, q.slots, width+1)
	} else if slices.ContainsFunc(q.lanes, func(l *lane) bool { return l.unproven }) {
		width = max(q.cores, width)
	}
	if q.workers > 0 {
		width = min(width, q.workers)
	}
	return max(width, 1)
}

// next starts a test and returns it, or returns nil if none can start now.
func (q *queue) next() *Test {
	var first *lane
	for _, l := range q.lanes {
		if len(l.tests) > 0 && q.hasRoom(l.tests[0]) && (first == nil || l.tests[0].rank < first.tests[0].rank) {
			first = l
		}
	}
	if first == nil {
		return nil
	}
	t := first.tests[0]
	first.tests, q.started = first.tests[1:], q.started+1
	q.count(t, 1)
	return t
}

func (q *queue) hasRoom(t *Test) bool {
	switch {
	case q.workers > 0 && q.underWay() >= q.workers:
		return false
	case q.workers > 0 && q.underWay()+q.checking >= 2*q.workers: // slow checks hold the runs back
		return false
	case t.Group != "" && q.inGroup[t.Group] >= max(t.GroupLimit, 1):
		return false
	case t.takesSlot():
		return q.onGPU < q.slots || t.Needs.Learned.Unproven && q.underWay()-q.blocked < q.cores && q.guesser.allows(t, q.slots)
	case t.needsGPU() && q.onGPU+q.spares < q.slots: // it would have had a slot by now
		return true
	}
	// One always runs, or a long one would be left until the GPUs had nothing to do.
	spare := q.cores - (min(q.slots, q.gpuTestsLeft) - q.blocked)
	return q.onCPU < max(spare, 1)
}

func (q *queue) finish(t *Test) {
	q.count(t, -1)
	if t.Needs.Learned.Unproven {
		q.guesser.note(t)
	}
	if t.takesSlot() {
		q.gpuTestsLeft--
	}
}

func (q *queue) count(t *Test, change int) {
	q.inGroup[t.Group] += change
	learned := &t.Needs.Learned
	if change > 0 && learned.Unproven && !learned.Spare && q.onGPU >= q.slots { // only a guess can have let it start
		learned.Spare = true
		q.gpuTestsLeft--
	}
	if t.takesSlot() {
		q.onGPU += change
		return
	}
	if q.onCPU += change; learned.Spare {
		q.spares += change
	}
	if learned.Spare && learned.Unproven {
		q.guesser.folderOf(t).guessed += change
	}
}

func (q *queue) underWay() int { return q.onGPU + q.onCPU }
