package suite

import "slices"

// limits say how many of a suite's tests may be under way.
type limits struct {
	slots   int // tests that hold or await a lease
	cores   int
	workers int // the user's -j, or 0
}

// lane holds the tests that wait for the same things, in order.
type lane struct {
	needsGPU bool
	group    string
	tests    []*Test
}

// queue decides which test starts next: the first in order that has room. A test that waits for its
// group or for a GPU holds back no test that needs neither.
type queue struct {
	limits
	lanes []*lane

	inGroup      map[string]int
	onGPU, onCPU int // under way
	gpuTestsLeft int // under way or not started
	// blocked counts tests under way that are waiting for a lease, and so use no core.
	blocked int
}

func newQueue(tests []*Test, l limits) *queue {
	q := &queue{limits: l, inGroup: map[string]int{}}
	for rank, t := range tests {
		t.rank = rank
		if t.Group == "" && t.Needs.Locks != "" { // or they would fill the slots while they wait for each other
			t.Group, t.GroupLimit = "locks "+t.Needs.Locks, 1
		}
		i := slices.IndexFunc(q.lanes, func(l *lane) bool { return l.needsGPU == t.needsGPU() && l.group == t.Group })
		if i < 0 {
			i, q.lanes = len(q.lanes), append(q.lanes, &lane{needsGPU: t.needsGPU(), group: t.Group})
		}
		q.lanes[i].tests = append(q.lanes[i].tests, t)
		if t.needsGPU() {
			q.gpuTestsLeft++
		}
	}
	return q
}

// width is the most tests that can be under way.
func (q *queue) width() int {
	width := min(q.slots, q.gpuTestsLeft)
	if slices.ContainsFunc(q.lanes, func(l *lane) bool { return !l.needsGPU }) {
		width = max(q.cores, width+1)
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
	first.tests = first.tests[1:]
	q.count(t, 1)
	return t
}

func (q *queue) hasRoom(t *Test) bool {
	switch {
	case q.workers > 0 && q.underWay() >= q.workers:
		return false
	case t.Group != "" && q.inGroup[t.Group] >= max(t.GroupLimit, 1):
		return false
	case t.needsGPU():
		return q.onGPU < q.slots
	}
	// One always runs, or a long one would be left until the GPUs had nothing to do.
	spare := q.cores - (min(q.slots, q.gpuTestsLeft) - q.blocked)
	return q.onCPU < max(spare, 1)
}

func (q *queue) finish(t *Test) {
	q.count(t, -1)
	if t.needsGPU() {
		q.gpuTestsLeft--
	}
}

func (q *queue) count(t *Test, change int) {
	q.inGroup[t.Group] += change
	if t.needsGPU() {
		q.onGPU += change
	} else {
		q.onCPU += change
	}
}

func (q *queue) underWay() int { return q.onGPU + q.onCPU }
