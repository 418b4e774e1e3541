package lease

import (
	"cmp"
	"slices"
)

// Obstacle is why a ticket has to wait.
type Obstacle int

// The reasons for waiting.
const (
	NoObstacle Obstacle = iota
	GPUsFull            // too few of its GPUs have room
	Queued              // there is room, but an earlier ticket waits for it
	RunCapped           // its run has MaxJobs leases
	NodeBusy            // its NUMA node is held or awaited
	Unreadable          // a live ticket cannot be read, and might hold any GPU
	HostFull            // its run has booked all the host memory that it may
)

// Decision is what placement says of one waiting ticket: a grant or an obstacle.
type Decision struct {
	Ticket   *Ticket
	Grant    *Grant
	Obstacle Obstacle
}

// Rotation numbers the GPUs by when each was last granted, so that idle ones take turns.
type Rotation map[string]uint64

func (r Rotation) use(ids []string) {
	var latest uint64
	for _, turn := range r {
		latest = max(latest, turn)
	}
	for _, id := range ids {
		r[id] = latest + 1
	}
}

// Place decides on every waiting ticket, first come, first served, and advances the rotation.
// It touches nothing else. A ticket that must wait keeps later ones off every GPU of its pool:
// reserving only some would leave it at the mercy of whichever long test holds those.
func Place(tickets []*Ticket, quarantined map[string]bool, rotation Rotation) []Decision {
	live := map[string]bool{}
	for _, ticket := range tickets {
		live[ticket.ID] = ticket.Holds()
	}
	scopes := map[string]*scope{}
	scopeOf := func(ticket *Ticket) *scope {
		outer := ticket.Outer
		if !live[outer] {
			outer = ""
		}
		if scopes[outer] == nil {
			scopes[outer] = newScope()
		}
		return scopes[outer]
	}

	var waiters []*Ticket
	for _, ticket := range tickets {
		if ticket.Grant == nil {
			waiters = append(waiters, ticket)
		} else if ticket.Holds() {
			request, grant := ticket.Request, *ticket.Grant
			if slices.ContainsFunc(grant.GPUs, func(id string) bool { return quarantined[id] }) {
				// It may never end, so it must not count against its run's cap or keep a NUMA node.
				request.Run, grant.Nodes = "", nil
			}
			scopeOf(ticket).book(request, &grant)
		}
	}
	slices.SortFunc(waiters, compareOrder)

	decisions := make([]Decision, len(waiters))
	for i, ticket := range waiters {
		scope := scopeOf(ticket)
		grant, obstacle := scope.decide(ticket.Request, healthy(ticket.Pool, quarantined), rotation)
		if grant != nil && !grant.Refused {
			scope.book(ticket.Request, grant)
			rotation.use(grant.GPUs)
		}
		decisions[i] = Decision{ticket, grant, obstacle}
	}
	return decisions
}

func compareOrder(a, b *Ticket) int {
	return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(a.ID, b.ID))
}

func healthy(pool []GPU, quarantined map[string]bool) []GPU {
	if len(quarantined) == 0 {
		return pool
	}
	return slices.DeleteFunc(slices.Clone(pool), func(gpu GPU) bool { return quarantined[gpu.ID] || quarantined[AnyGPU] && !isLock(gpu.ID) })
}

// scope is the bookkeeping for tickets that compete: those of the host, or those inside one lease.
type scope struct {
	loads     map[string]load
	runJobs   map[string]int
	runMemory map[string]uint64
	// awaitedAlone holds the awaited GPUs that even a spare request must keep off.
	awaited, awaitedAlone map[string]bool
	// These count nodes that an earlier ticket awaits as well as those that are held.
	sharedNodes, aloneNodes map[int]bool
}

func newScope() *scope {
	return &scope{
		loads: map[string]load{}, runJobs: map[string]int{}, runMemory: map[string]uint64{},
		awaited: map[string]bool{}, awaitedAlone: map[string]bool{}, sharedNodes: map[int]bool{}, aloneNodes: map[int]bool{},
	}
}

func (s *scope) book(request Request, grant *Grant) {
	for _, id := range grant.GPUs {
		s.loads[id] = s.loads[id].plus(request)
	}
	s.runMemory[request.Run] += request.HostMemory
	if request.Count > 0 {
		s.runJobs[request.Run]++
	}
	for _, node := range grant.Nodes {
		if request.NodeHold == NodeAlone {
			s.aloneNodes[node] = true
		} else {
			s.sharedNodes[node] = true
		}
	}
}

func (s *scope) decide(request Request, pool []GPU, rotation Rotation) (*Grant, Obstacle) {
	if request.NodeHold == NodeAlone {
		if s.sharedNodes[request.Node] || s.aloneNodes[request.Node] {
			s.aloneNodes[request.Node] = true
			return nil, NodeBusy
		}
		return &Grant{Nodes: []int{request.Node}}, NoObstacle
	}
	if len(pool) < request.Count {
		return &Grant{Refused: true}, NoObstacle
	}
	if request.MaxJobs > 0 && s.runJobs[request.Run] >= request.MaxJobs {
		return nil, RunCapped // it could not use a GPU yet, so it keeps nobody from one
	}
	if booked := s.runMemory[request.Run]; booked > 0 && request.HostMemory > 0 && booked+request.HostMemory > request.HostLimit {
		return nil, HostFull
	}

	var free []GPU
	obstacle, withRoom := Queued, 0
	for _, gpu := range pool {
		if !s.loads[gpu.ID].admits(request, gpu) {
			continue
		}
		withRoom++
		if request.NodeHold == NodeShared && s.aloneNodes[gpu.Node] {
			obstacle = NodeBusy
		} else if !s.awaited[gpu.ID] || request.Spare && !s.awaitedAlone[gpu.ID] {
			free = append(free, gpu)
		}
	}
	if len(free) >= request.Count {
		return grantOf(request, pool, s.choose(free, request.Count, rotation)), NoObstacle
	}
	if withRoom < request.Count {
		obstacle = GPUsFull
	}
	for _, gpu := range pool {
		s.awaited[gpu.ID], s.awaitedAlone[gpu.ID] = true, s.awaitedAlone[gpu.ID] || request.Alone
		if request.NodeHold == NodeShared {
			s.sharedNodes[gpu.Node] = true
		}
	}
	return nil, obstacle
}

// choose prefers the least loaded GPUs, then those unused for longest, and keeps several in one hive.
func (s *scope) choose(free []GPU, count int, rotation Rotation) []GPU {
	slices.SortStableFunc(free, func(a, b GPU) int {
		return cmp.Or(cmp.Compare(s.loads[a.ID].weight(a), s.loads[b.ID].weight(b)), cmp.Compare(rotation[a.ID], rotation[b.ID]))
	})
	if count == 1 {
		return free[:1]
	}
	var hives [][]GPU
	for _, gpu := range free {
		i := slices.IndexFunc(hives, func(hive []GPU) bool { return gpu.Hive != "" && hive[0].Hive == gpu.Hive })
		if i < 0 {
			i, hives = len(hives), append(hives, nil)
		}
		hives[i] = append(hives[i], gpu)
	}
	// The smallest hive that suffices leaves the larger ones for larger tests.
	slices.SortStableFunc(hives, func(a, b []GPU) int { return cmp.Compare(len(a), len(b)) })
	if i := slices.IndexFunc(hives, func(hive []GPU) bool { return len(hive) >= count }); i >= 0 {
		return hives[i][:count]
	}
	slices.SortStableFunc(hives, func(a, b []GPU) int { return cmp.Compare(len(b), len(a)) })
	return slices.Concat(hives...)[:count]
}

// grantOf lists the chosen GPUs in the pool's order.
func grantOf(request Request, pool, chosen []GPU) *Grant {
	grant := &Grant{}
	for _, gpu := range pool {
		if slices.Contains(chosen, gpu) {
			grant.GPUs = append(grant.GPUs, gpu.ID)
			if request.NodeHold == NodeShared && !slices.Contains(grant.Nodes, gpu.Node) {
				grant.Nodes = append(grant.Nodes, gpu.Node)
			}
		}
	}
	return grant
}
