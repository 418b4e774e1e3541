package session

import (
	"fmt"
	"sync"
	"sync/atomic"

	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

// Record gathers what a run did, for its report. It is safe for concurrent use.
type Record struct {
	*recorded
	// command is the number of the script's command that this view of the record is for, or 0.
	command int
}

type recorded struct {
	console  *console.Console
	oneSuite bool

	mu  sync.Mutex
	run result.Run
	// problem is the first reason why the run cannot be trusted, whatever its command exits with.
	problem error
	// unmeasured marks a run whose times mean nothing.
	unmeasured bool
	// wholeSuites holds the commands that left no test out.
	wholeSuites map[int]bool
	// timedOut is set once a test, or the run, has been cut short.
	timedOut atomic.Bool

	taken map[string]bool
	// suite names the tests of every shard, and shards holds each {number, of} that ran. A list
	// that was not sharded counts as {}.
	suite  []string
	shards map[[2]int]bool
}

func (r *Record) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// Update changes the fields of the report that are the front end's to fill, such as Rerun and Cache.
func (r *Record) Update(change func(*result.Run)) { r.locked(func() { change(&r.run) }) }

// Add records finished tests.
func (r *Record) Add(tests ...result.Test) {
	r.locked(func() {
		for _, test := range tests {
			test.Command = r.command
			r.run.Tests = append(r.run.Tests, test)
			r.run.Interrupted = r.run.Interrupted || test.Status == result.NotRun
			if test.Status == result.TimedOut || test.Status == result.NotRun {
				r.timedOut.Store(true)
			}
		}
	})
}

// NoteTimeout tells of a timeout whose test may be added only later, such as when its tool has ended.
func (r *Record) NoteTimeout() { r.timedOut.Store(true) }

// Fail makes the run fail, whatever its command exits with. In a part of a script it fails that part.
func (r *Record) Fail(problem error) {
	if r.command > 0 && !r.oneSuite {
		r.failPart(problem)
		return
	}
	r.locked(func() {
		if r.problem == nil {
			r.problem = problem
		}
	})
}

// KeepOutOfHistory is for a run whose tool only pretended to run its tests.
func (r *Record) KeepOutOfHistory() { r.locked(func() { r.unmeasured = true }) }

// RanWholeSuite says that no filter, shard or list of files narrowed the run, so that a rule which
// matched nothing is worth a warning.
func (r *Record) RanWholeSuite() { r.locked(func() { r.wholeSuites[r.command] = true }) }

// Name returns the names that a list of tests has in the report: a name that the run has had before
// is numbered. For a sharded list, names are those of all shards, so that every shard agrees.
func (r *Record) Name(names []string, shard, of int) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shards == nil {
		r.shards = map[[2]int]bool{}
	}
	unique := make([]string, len(names))
	for i, name := range names {
		unique[i] = r.take(name)
	}
	if r.shards[[2]int{shard, of}] = true; of > 0 {
		r.suite = append(r.suite, unique...)
	}
	return unique
}

// Unique is Name for a record that belongs to no list, such as an error in collecting one.
func (r *Record) Unique(name string) (unique string) {
	r.locked(func() { unique = r.take(name) })
	return unique
}

func (r *Record) take(name string) string {
	if r.taken == nil {
		r.taken = map[string]bool{}
	}
	unique := name
	for n := 2; r.taken[unique]; n++ {
		unique = fmt.Sprintf("%s (%d)", name, n)
	}
	r.taken[unique] = true
	return unique
}

// part places the run among its shards. It reports false unless every list was the same shard.
func (r *Record) part() (*result.Part, bool) {
	if len(r.suite) == 0 || len(r.shards) > 1 {
		return r.run.Part, len(r.suite) == 0
	}
	part := &result.Part{SuiteSize: len(r.suite), SuiteDigest: result.SuiteDigest(r.suite)}
	for shard := range r.shards {
		part.Number, part.Of = shard[0], shard[1]
	}
	return part, true
}
