package lease_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"gpushard/internal/host/lease"
)

// hostOf returns GPUs "0", "1", ... of 100 bytes each, in hives and NUMA nodes of four.
func hostOf(n int) (pool []lease.GPU) {
	for i := range n {
		pool = append(pool, lease.GPU{ID: strconv.Itoa(i), VRAM: 100, Hive: fmt.Sprint("h", i/4), Node: i / 4})
	}
	return pool
}

func holding(request lease.Request, gpus ...string) *lease.Ticket {
	return &lease.Ticket{Request: request, Grant: &lease.Grant{GPUs: gpus}}
}

func waiting(request lease.Request, pool []lease.GPU) *lease.Ticket {
	return &lease.Ticket{Request: request, Pool: pool}
}

func TestPlace(t *testing.T) {
	var (
		half       = lease.Request{Count: 1, Slots: 2}
		third      = lease.Request{Count: 1, Slots: 3}
		whole      = lease.Request{Count: 1, Slots: 1}
		pair       = lease.Request{Count: 2, Slots: 1}
		large      = lease.Request{Count: 1, Slots: 8, Memory: 50}
		capped     = lease.Request{Count: 1, Slots: 2, Run: "r", MaxJobs: 1}
		inner      = lease.Request{Count: 1, Slots: 1, Outer: "0"}
		timed      = lease.Request{Count: 1, Slots: 1, NodeHold: lease.NodeShared}
		verify     = lease.Request{Slots: 1, NodeHold: lease.NodeAlone}
		one, two   = hostOf(1), hostOf(2)
		eight      = hostOf(8)
		contextual = []lease.GPU{{ID: "0", VRAM: 100, Overhead: 1}}
	)
	obstacles := map[lease.Obstacle]string{lease.GPUsFull: "full", lease.Queued: "queued", lease.RunCapped: "capped", lease.NodeBusy: "node"}
	for name, c := range map[string]struct {
		tickets     []*lease.Ticket
		quarantined map[string]bool
		rotation    lease.Rotation
		want        []string
	}{
		"least loaded first":     {tickets: []*lease.Ticket{holding(half, "0"), holding(third, "1"), waiting(third, two)}, want: []string{"1"}},
		"idle GPUs take turns":   {tickets: []*lease.Ticket{waiting(half, two)}, rotation: lease.Rotation{"0": 2, "1": 1}, want: []string{"1"}},
		"thirds fill exactly":    {tickets: []*lease.Ticket{holding(third, "0"), holding(third, "0"), waiting(third, one), waiting(third, one)}, want: []string{"0", "full"}},
		"mixed shares":           {tickets: []*lease.Ticket{holding(half, "0"), holding(third, "0"), waiting(third, one)}, want: []string{"full"}},
		"memory binds":           {tickets: []*lease.Ticket{waiting(large, one), waiting(large, one), waiting(large, one)}, want: []string{"0", "0", "full"}},
		"contexts count":         {tickets: []*lease.Ticket{waiting(large, contextual), waiting(large, contextual)}, want: []string{"0", "full"}},
		"no overtaking":          {tickets: []*lease.Ticket{holding(half, "0"), waiting(pair, two), waiting(half, two)}, want: []string{"full", "queued"}},
		"other pools go on":      {tickets: []*lease.Ticket{holding(half, "0"), waiting(whole, one), waiting(half, two)}, want: []string{"full", "1"}},
		"a cap blocks only self": {tickets: []*lease.Ticket{holding(capped, "0"), waiting(capped, two), waiting(half, two)}, want: []string{"capped", "1"}},
		"smallest hive that fits": {
			tickets: []*lease.Ticket{holding(half, "4"), holding(half, "5"), waiting(pair, eight), waiting(lease.Request{Count: 4, Slots: 1}, eight)},
			want:    []string{"6,7", "0,1,2,3"},
		},
		"across hives if need be":                {tickets: []*lease.Ticket{holding(half, "0"), waiting(lease.Request{Count: 5, Slots: 1}, eight)}, want: []string{"1,4,5,6,7"}},
		"a sick GPU's holder is outside the cap": {tickets: []*lease.Ticket{holding(capped, "0"), waiting(capped, two)}, quarantined: map[string]bool{"0": true}, want: []string{"1"}},
		"quarantine":                             {tickets: []*lease.Ticket{waiting(pair, two), waiting(half, two)}, quarantined: map[string]bool{"0": true}, want: []string{"refused", "1"}},
		"inside a lease": {
			tickets: []*lease.Ticket{holding(whole, "0"), waiting(whole, one), waiting(inner, one), waiting(inner, one)},
			want:    []string{"full", "0", "full"},
		},
		"verify waits, and is not overtaken on its node": {
			tickets: []*lease.Ticket{waiting(timed, eight), waiting(verify, nil), waiting(timed, eight), waiting(timed, two), waiting(half, eight)},
			want:    []string{"0", "node", "4", "node", "2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for i, ticket := range c.tickets {
				ticket.ID, ticket.Order = strconv.Itoa(i), uint64(i)
			}
			if c.rotation == nil {
				c.rotation = lease.Rotation{}
			}
			var got []string
			for _, decision := range lease.Place(c.tickets, c.quarantined, c.rotation) {
				switch {
				case decision.Grant == nil:
					got = append(got, obstacles[decision.Obstacle])
				case decision.Grant.Refused:
					got = append(got, "refused")
				default:
					got = append(got, strings.Join(decision.Grant.GPUs, ","))
				}
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestPlacementIsSafeFairAndLive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		host := hostOf(rapid.IntRange(1, 8).Draw(t, "gpus"))
		var tickets []*lease.Ticket
		rotation, arrivals := lease.Rotation{}, uint64(0)
		settle := func() {
			var blocked []*lease.Ticket
			for _, decision := range lease.Place(tickets, nil, rotation) {
				if decision.Grant == nil {
					if decision.Obstacle != lease.RunCapped {
						blocked = append(blocked, decision.Ticket)
					}
					continue
				}
				decision.Ticket.Grant = decision.Grant
				for _, id := range decision.Grant.GPUs {
					if i := slices.IndexFunc(blocked, func(earlier *lease.Ticket) bool { return inPool(earlier, id) }); i >= 0 {
						t.Fatalf("%s overtook %s on GPU %s", decision.Ticket.ID, blocked[i].ID, id)
					}
				}
			}
			checkBookings(t, tickets)
		}
		t.Repeat(map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) {
				pool := host[rapid.IntRange(0, len(host)-1).Draw(t, "first"):]
				request := lease.Request{Count: 1, Slots: rapid.IntRange(1, 8).Draw(t, "slots"), Memory: rapid.Uint64Range(0, 100).Draw(t, "memory")}
				if request.Slots == 1 {
					request.Count = rapid.IntRange(1, len(pool)).Draw(t, "count")
				}
				request.MaxJobs = rapid.IntRange(0, 3).Draw(t, "cap")
				request.Run = strconv.Itoa(request.MaxJobs)
				arrivals++
				tickets = append(tickets, &lease.Ticket{ID: fmt.Sprint(arrivals), Order: arrivals, Request: request, Pool: pool})
			},
			"leave": func(t *rapid.T) {
				if len(tickets) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(tickets)-1).Draw(t, "which")
				tickets = slices.Delete(tickets, i, i+1)
			},
			"": func(*rapid.T) { settle() },
		})
		for len(tickets) > 0 {
			if !slices.ContainsFunc(tickets, (*lease.Ticket).Holds) {
				t.Fatalf("%d wait on an idle host", len(tickets))
			}
			tickets = slices.DeleteFunc(tickets, (*lease.Ticket).Holds)
			settle()
		}
	})
}

func inPool(ticket *lease.Ticket, id string) bool {
	return slices.ContainsFunc(ticket.Pool, func(gpu lease.GPU) bool { return gpu.ID == id })
}

// checkBookings counts in whole numbers, apart from the code under test: 840 divides by 1 to 8.
func checkBookings(t *rapid.T, tickets []*lease.Ticket) {
	slots, memory, jobs := map[string]int{}, map[string]int{}, map[string]int{}
	for _, ticket := range tickets {
		if !ticket.Holds() {
			continue
		}
		if len(slices.Compact(slices.Clone(ticket.Grant.GPUs))) != ticket.Count {
			t.Fatalf("%s wanted %d and got %q", ticket.ID, ticket.Count, ticket.Grant.GPUs)
		}
		if jobs[ticket.Run]++; ticket.MaxJobs > 0 && jobs[ticket.Run] > ticket.MaxJobs {
			t.Fatalf("run %s is over its cap", ticket.Run)
		}
		for _, id := range ticket.Grant.GPUs {
			slots[id] += 840 / ticket.Slots
			if memory[id] += 840 * int(ticket.Memory); ticket.Memory == 0 {
				memory[id] += 100 * 840 / ticket.Slots
			}
			if slots[id] > 840 || memory[id] > 100*840 || !inPool(ticket, id) {
				t.Fatalf("GPU %s is overbooked, or outside the pool of %s", id, ticket.ID)
			}
		}
	}
}
