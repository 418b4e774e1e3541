// Package lease decides who may use a GPU. Processes agree through file locks in one directory,
// with no daemon, so a crash frees its lease. docs/design.md gives the protocol and its reasons.
package lease

import "time"

// GPU is what placement needs to know of a device.
type GPU struct {
	ID string `json:"id"`
	// VRAM is the memory that tests can share out, and 0 when unknown.
	VRAM uint64 `json:"vram,omitempty"`
	// Overhead is the memory that a process takes beyond what it declares.
	Overhead uint64 `json:"overhead,omitempty"`
	Hive     string `json:"hive,omitempty"`
	Node     int    `json:"node,omitempty"`
}

// NodeHold is a claim on a NUMA node's CPUs.
type NodeHold string

// The claims on a node. Requests that make none are not affected by them.
const (
	NodeShared NodeHold = "shared" // of the granted GPUs' nodes
	NodeAlone  NodeHold = "alone"  // of Request.Node, with no GPU
)

// Request is what a caller asks for.
type Request struct {
	// Name is shown to other callers.
	Name  string `json:"name"`
	Count int    `json:"count"`
	// Slots makes the request take 1/Slots of each GPU. 1 takes them whole.
	Slots int `json:"slots"`
	// Memory is in bytes on each GPU. 0 means 1/Slots of it.
	Memory uint64 `json:"memory,omitempty"`
	// Spare is for a test that should use no GPU. It takes no room, and only an Alone request keeps it off one.
	Spare bool `json:"spare,omitempty"`
	Alone bool `json:"alone,omitempty"`
	// HostLimit caps the HostMemory of all requests with the same Run, though one is always granted.
	HostMemory uint64 `json:"host_memory,omitempty"`
	HostLimit  uint64 `json:"host_limit,omitempty"`
	// MaxJobs caps the leases of all requests with the same Run. 0 is no cap.
	Run     string `json:"run,omitempty"`
	MaxJobs int    `json:"max_jobs,omitempty"`
	// Outer is the ID of the lease that the caller runs inside. While that lease lives, the
	// request competes only with others inside it.
	Outer string `json:"outer,omitempty"`
	// Within lists the leases, of GPUs or of locks, whose tests have started the caller and so wait for it.
	Within   []string `json:"within,omitempty"`
	NodeHold NodeHold `json:"node_hold,omitempty"`
	Node     int      `json:"node,omitempty"`
}

// Grant is the answer to a request.
type Grant struct {
	GPUs []string `json:"gpus,omitempty"`
	// Nodes are the NUMA nodes that Request.NodeHold applies to.
	Nodes []int     `json:"nodes,omitempty"`
	At    time.Time `json:"at"`
	// Refused means that quarantine left too few GPUs in the pool.
	Refused bool `json:"refused,omitempty"`
}

// Ticket is a live request, which holds its GPUs once it has a grant and waits until then.
type Ticket struct {
	ID string `json:"-"`
	// Order is the place in the queue.
	Order uint64 `json:"order"`
	Request
	// PID is in the caller's own namespace. It is shown, and never relied on.
	PID    int       `json:"pid"`
	UID    int       `json:"uid"`
	Queued time.Time `json:"queued"`

	// Pool lists the GPUs that a waiter can use.
	Pool  []GPU  `json:"-"`
	Grant *Grant `json:"-"`
}

// Holds reports whether the ticket has been granted what it asked for.
func (t *Ticket) Holds() bool { return t.Grant != nil && !t.Grant.Refused }
