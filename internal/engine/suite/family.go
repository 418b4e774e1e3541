package suite

import "time"

const (
	// A set-up shorter than cheapSetUp is repeated by any worker that has nothing longer to run.
	cheapSetUp = 100 * time.Millisecond
	// A worker leaves its family for a test that takes worthSwitching times as long as the set-up did.
	worthSwitching = 10
)

// family is the tests that share a set-up, which each worker that runs some of them has to repeat.
// The tests that share nothing are one family, whose set-up is free.
type family struct {
	// single allows one worker at a time, and together also makes it the same one throughout.
	single, together bool
	// members counts the workers that are in the family.
	members int
	// setUp is known from when the first worker has got through it, at measured.
	setUp    time.Duration
	measured time.Time
	started  int
}

// familyQueue is what is left of a family's tests of one kind, in order.
type familyQueue struct {
	*family
	tests []*Test
	// claimed says that a worker has begun on it. place is its index in the kind's heap.
	claimed bool
	place   int
}

func (c *Crew) familyOf(t *Test) *family {
	key := t.Family
	if t.Together != "" {
		key = "\x00" + t.Together
	} else if t.Needs.Locks != "" { // a second worker would only hold its GPU and wait
		key = "\x01" + t.Needs.Locks
	}
	if c.families[key] == nil {
		c.families[key] = &family{single: key != t.Family, together: t.Together != ""}
		if key == "" {
			c.families[key].measured = time.Now()
		}
	}
	return c.families[key]
}

// admits reports whether another worker should join. It does once the tests that are left, at the
// pace so far, would keep the members busy for longer than it needs to repeat the set-up.
func (q *familyQueue) admits() bool {
	switch {
	case q.members == 0:
		return true
	case q.single || q.measured.IsZero():
		return false
	}
	left := time.Since(q.measured) / time.Duration(max(q.started, 1)) * time.Duration(len(q.tests))
	return q.setUp < cheapSetUp || left > q.setUp
}

// keeps reports whether a member should stay, although another family's test is next in order.
func (q *familyQueue) keeps(next *Test) bool {
	return q.single || q.measured.IsZero() || q.setUp > time.Millisecond && q.setUp*worthSwitching > next.usual
}
