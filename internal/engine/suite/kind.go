package suite

import (
	"cmp"
	"container/heap"
	"context"
	"fmt"
	"math"
	"slices"

	"gpushard/internal/config"
	"gpushard/internal/engine/workaround"
)

// kind is the tests that one worker can run in turn: those with the same lease and environment.
type kind struct {
	key   string
	needs config.Needs
	group workaround.Group
	// load is how many GPUs a worker takes, and wholePool whether that is all of them.
	load      float64
	wholePool bool

	// queues holds those that have tests left, as a heap by the rank of each one's first.
	queues   queueHeap
	byFamily map[*family]*familyQueue
	// units counts what an idle worker could take: tests, and groups that stay together.
	units         int
	workers, busy int
	// full says that the host has refused a worker, so no more are tried. refusals counts those yet to leave.
	full      bool
	refusals  int
	announced bool
	// heir is the worker that waits for the others to leave, to take the whole pool.
	heir *member
	// wanted ends when the kind has no test left, which calls off workers that are still starting.
	wanted  context.Context
	drained context.CancelFunc
}

// kindFor returns the kind for these needs. Sizes of memory that take as many shares of a GPU are one kind.
func (c *Crew) kindFor(needs config.Needs, group workaround.Group) *kind {
	devices := c.session.Runner.Pool().Devices
	slots, shares := cmp.Or(needs.JobsPerGPU, c.session.Runner.WorkersPerGPU()), 1
	needs.JobsPerGPU, needs.Learned = slots, config.Learned{} // a worker's lease outlasts any one test
	if len(devices) > 0 && devices[0].VRAM > 0 && needs.Memory > 0 {
		const usable = 0.8 // of its share, a framework is told to take this much
		exact := float64(needs.Memory) * float64(slots) / float64(devices[0].VRAM)
		if shares = int(math.Ceil(exact)); exact <= usable {
			needs.Memory = 0
		}
	}
	count, load := needs.Count, min(float64(shares)/float64(slots), 1)
	if count == config.CountAll {
		count = len(devices)
	}
	if needs.Count != 1 || needs.Exclusive || slots == 1 {
		load, slots, needs.Exclusive = float64(count), 1, needs.Exclusive && needs.Count == 1
	}
	wholePool := count == len(devices) && slots == 1 && count > 0
	key := fmt.Sprint(count, needs.Count == config.CountAll && count > 1, slots, shares, needs.Memory > 0, needs.NUMA, needs.Arch, group.Names())
	i := slices.IndexFunc(c.kinds, func(k *kind) bool { return k.key == key })
	if i < 0 {
		k := &kind{key: key, needs: needs, group: group, load: load, wholePool: wholePool, byFamily: map[*family]*familyQueue{}}
		k.wanted, k.drained = context.WithCancel(c.ctx)
		i, c.kinds = len(c.kinds), append(c.kinds, k)
	}
	k := c.kinds[i]
	k.needs.Memory = max(k.needs.Memory, needs.Memory)
	return k
}

// leaseFor returns a test's needs with the lease that its kind's workers hold.
func (k *kind) leaseFor(needs config.Needs) config.Needs {
	needs.Count, needs.Memory, needs.Exclusive, needs.JobsPerGPU = k.needs.Count, k.needs.Memory, k.needs.Exclusive, k.needs.JobsPerGPU
	needs.Learned = k.needs.Learned
	return needs
}

// enqueue files tests that are in order. Those that stay together go in the tool's own order,
// at the place that their total time gives them, with a lease that is enough for each.
func (c *Crew) enqueue(tests []*Test) {
	together, total := map[string][]*Test{}, map[*Test]float64{}
	var firsts []*Test
	for _, t := range tests {
		if t.Together == "" || together[t.Together] == nil {
			firsts = append(firsts, t)
		}
		if total[t] = t.Seconds; t.Together != "" {
			if together[t.Together] = append(together[t.Together], t); len(together[t.Together]) > 1 {
				total[together[t.Together][0]] += t.Seconds
			}
		}
	}
	if !c.suite.options.KeepOrder {
		// Reordering short tests would gain nothing, and part them from the neighbours whose caches they share.
		const short = 0.05
		slices.SortFunc(firsts, func(a, b *Test) int {
			return cmp.Or(cmp.Compare(max(total[b], short), max(total[a], short)), a.Index-b.Index)
		})
	}
	rank := 0
	for _, first := range firsts {
		unit, needs := []*Test{first}, first.Needs
		if first.Together != "" {
			unit = together[first.Together]
			slices.SortFunc(unit, func(a, b *Test) int { return a.Index - b.Index })
		}
		for _, t := range unit {
			needs = enoughForBoth(needs, t.Needs)
		}
		for _, t := range unit {
			t.rank, rank = rank, rank+1
			c.add(c.kindFor(needs, t.Workarounds), t)
		}
	}
}

func enoughForBoth(a, b config.Needs) config.Needs {
	if a.Count != config.CountAll && (b.Count == config.CountAll || b.Count > a.Count) {
		a.Count = b.Count
	}
	a.Memory, a.Exclusive = max(a.Memory, b.Memory), a.Exclusive || b.Exclusive
	return a
}

func (c *Crew) add(k *kind, t *Test) {
	f := c.familyOf(t)
	q := k.byFamily[f]
	if q == nil {
		q = &familyQueue{family: f}
		k.byFamily[f] = q
	}
	if q.tests = append(q.tests, t); len(q.tests) == 1 {
		heap.Push(&k.queues, q)
	}
	if !f.single || len(q.tests) == 1 && !q.claimed {
		k.units++
	}
	if k.wanted.Err() != nil {
		k.wanted, k.drained = context.WithCancel(c.ctx)
	}
}

// pop takes a queue's first test.
func (k *kind) pop(q *familyQueue) *Test {
	t := q.tests[0]
	if q.tests = q.tests[1:]; len(q.tests) == 0 {
		heap.Remove(&k.queues, q.place)
	} else {
		heap.Fix(&k.queues, q.place)
	}
	if !q.single || !q.claimed {
		k.units--
	}
	q.claimed = len(q.tests) > 0
	k.checkDrained()
	return t
}

func (k *kind) checkDrained() {
	if len(k.queues) == 0 {
		k.drained()
	}
}

// first returns the earliest queue that a worker may take from, or nil.
func (k *kind) first(open func(*familyQueue) bool) *familyQueue {
	var search func(at int) *familyQueue
	search = func(at int) *familyQueue {
		if at >= len(k.queues) {
			return nil
		} else if open(k.queues[at]) {
			return k.queues[at]
		}
		left, right := search(2*at+1), search(2*at+2)
		if left == nil || right != nil && k.queues.Less(right.place, left.place) {
			return right
		}
		return left
	}
	return search(0)
}

type queueHeap []*familyQueue

func (h queueHeap) Len() int           { return len(h) }
func (h queueHeap) Less(i, j int) bool { return h[i].tests[0].rank < h[j].tests[0].rank }

func (h queueHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *queueHeap) Push(q any) {
	q.(*familyQueue).place = len(*h)
	*h = append(*h, q.(*familyQueue))
}

func (h *queueHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
