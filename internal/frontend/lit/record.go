package lit

import (
	"errors"
	"fmt"
	"sync"

	"gpushard/internal/result"
)

// record gathers what all of a run's lits did, for one report.
type record struct {
	mu sync.Mutex
	// lits counts those that called in, and discovered those that went on to find tests.
	lits, discovered int
	// verbose is set unless every lit was told to be quiet.
	verbose     bool
	tests       []result.Test
	interrupted bool
	// dryRun is set if a lit only pretended to run its tests, so that the times mean nothing.
	dryRun bool
	// problem is the first reason why the run cannot be trusted, whatever its command exits with.
	problem error

	taken map[string]bool
	// suite names the tests of every shard of the lits that were sharded.
	suite []string
	// parts holds each {number, of} that a lit ran, and {} for a lit that was not sharded.
	parts map[[2]int]bool
}

func (r *record) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *record) fail(err error) {
	r.update(func() {
		if r.problem == nil {
			r.problem = err
		}
	})
}

// unique returns the name, numbered if the run has had it before. The caller holds the lock.
func (r *record) unique(name string) string {
	candidate := name
	for n := 2; r.taken[candidate]; n++ {
		candidate = fmt.Sprintf("%s (%d)", name, n)
	}
	r.taken[candidate] = true
	return candidate
}

// part places the run among its shards. It fails unless every lit ran the same shard.
func (r *record) part() (*result.Part, error) {
	if len(r.suite) == 0 {
		return nil, nil
	}
	if len(r.parts) > 1 {
		return nil, errors.New("the lits of this run had different --num-shards or --run-shard, so a merge cannot check it")
	}
	part := &result.Part{SuiteSize: len(r.suite), SuiteDigest: result.SuiteDigest(r.suite)}
	for shard := range r.parts {
		part.Number, part.Of = shard[0], shard[1]
	}
	return part, nil
}
