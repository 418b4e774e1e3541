// Package records keeps small named records, such as timings and fingerprints, in a cache by project and branch.
package records

import (
	"bytes"
	"context"
	"fmt"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/store"
)

// MaxSize is the most that Save writes and Load reads.
const MaxSize = 64 << 20

// Client loads and saves records without ever failing its caller. It waits store.Patience for its
// cache over all calls together, and is safe for concurrent use.
type Client struct{ *store.Budget }

// Record is what Load found.
type Record struct {
	Data []byte
	// Branch is the one that saved it.
	Branch string
}

// Open returns a client, and contacts nothing yet. warn, which may be nil, is called at most once,
// with an error that names the cache and holds no secret.
func Open(endpoint store.Endpoint, warn func(error)) *Client {
	return &Client{store.NewBudget(store.NewClient(endpoint), store.Pace{}, warn)}
}

// Save keeps data, which must hold no secret, as the latest record of its kind for the scope's
// branch. It reports whether it did, and does nothing when the endpoint is read-only.
// A kind is any text, such as "fingerprint" or "timings/gfx942".
func (c *Client) Save(ctx context.Context, scope Scope, kind string, data []byte) bool {
	if len(data) > MaxSize && !c.Endpoint().ReadOnly {
		c.Warn("save "+kind, fmt.Errorf("%s is over the limit of %s", console.Size(uint64(len(data))), console.Size(MaxSize)))
		return false
	}
	return c.Put(ctx, kind, scope.Key(kind), bytes.NewReader(data), int64(len(data)))
}

// Load returns the latest record of a kind from the scope's branch, or else from its fallbacks.
// The data matches its digest, but anyone who can write to the cache may have chosen it.
func (c *Client) Load(ctx context.Context, scope Scope, kind string) (Record, bool) {
	for _, branch := range scope.Branches() {
		var data bytes.Buffer
		if c.Get(ctx, kind, branch.Key(kind), MaxSize, &data) {
			return Record{data.Bytes(), branch.Branch}, true
		}
	}
	return Record{}, false
}

// Key names the record of a kind on the scope's own branch.
func (s Scope) Key(kind string) store.Key {
	return store.Key{Format: "gpushard-record-v1", Name: fmt.Sprintf("kind=%q project=%q branch=%q", kind, s.Project, s.Branch)}
}

// Branches returns a scope for each branch that is read, in order.
func (s Scope) Branches() []Scope {
	scopes := []Scope{{Project: s.Project, Branch: s.Branch}}
	for _, branch := range s.Fallbacks {
		scopes = append(scopes, Scope{Project: s.Project, Branch: branch})
	}
	return scopes
}
