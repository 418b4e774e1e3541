// Package records keeps small named records, such as timings and fingerprints, in a cache by project and branch.
package records

import "gpushard/internal/cache/store"

type (
	// Client loads and saves records without ever failing its caller.
	Client = store.Client
	// Scope says whose records are meant.
	Scope = store.Scope
	// Record is what Load found.
	Record = store.Record
)

// The ways to get a Client and a Scope.
var (
	Open      = store.Open
	FindScope = store.FindScope
)
