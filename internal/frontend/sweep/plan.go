package sweep

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/frontend/sweep/space"
	"gpushard/internal/result"
)

// item is one configuration of this shard.
type item struct {
	name   string
	values []string
	// class is shared by equal configurations.
	class space.Key
}

// plan is this shard's configurations, set against the rows that the results file holds.
type plan struct {
	items []item
	part  *result.Part
	// merged counts the configurations left out for being equal to another.
	merged int
	// latest maps each class to the index of its newest row, and superseded holds the older ones.
	latest     map[space.Key]int
	superseded map[int]bool
	// replaced holds the superseded rows that were run again, and so leave the file. The others
	// stay: a wrong --canonicalize, or joining two architectures' files, must not cost a result.
	replaced map[int]bool
}

// newPlan takes the class of each configuration and of each row.
func newPlan(o Options, in input, rows []ledger.Row, configClasses, rowClasses []space.Key) *plan {
	p := &plan{latest: make(map[space.Key]int, len(rowClasses)), superseded: map[int]bool{}, replaced: map[int]bool{}}
	for i, class := range rowClasses {
		older, found := p.latest[class]
		rerun := found && in.columns.Key(rows[older].Values) == in.columns.Key(rows[i].Values) &&
			(rows[older].Arch == rows[i].Arch || o.IfChanged == ChangedRerun)
		p.note(class, i, rerun)
	}
	seen := make(map[space.Key]bool, len(in.configs))
	p.items = make([]item, 0, len(in.configs))
	for i, config := range in.configs {
		if class := configClasses[i]; !seen[class] {
			seen[class] = true
			p.items = append(p.items, item{in.columns.Name(config.Values), config.Values, class})
		}
	}
	p.merged = in.repeats + len(in.configs) - len(p.items)
	if o.NumShards > 0 {
		p.keepShard(o.RunShard, o.NumShards)
	}
	return p
}

// note records that a row is the newest of its class.
func (p *plan) note(class space.Key, row int, rerun bool) {
	if older, ok := p.latest[class]; ok {
		p.superseded[older] = true
		if rerun {
			p.replaced[older] = true
		}
	}
	p.latest[class] = row
}

// keepShard deals the configurations out in the order of their digests. Shards are then equal in
// size, mix cheap rows with dear ones, and depend neither on the input's order nor on what is done.
func (p *plan) keepShard(number, of int) {
	names, classes := make([]string, len(p.items)), make([]space.Key, len(p.items))
	for i, it := range p.items {
		names[i], classes[i] = it.name, it.class
	}
	p.part = &result.Part{Number: number, Of: of, SuiteSize: len(names), SuiteDigest: result.SuiteDigest(names)}
	compare := func(a, b space.Key) int { return bytes.Compare(a[:], b[:]) }
	slices.SortFunc(classes, compare)
	p.items = slices.DeleteFunc(p.items, func(it item) bool {
		rank, _ := slices.BinarySearchFunc(classes, it.class, compare)
		return rank%of != number-1
	})
}

// pending returns the indices of the items to run.
func (p *plan) pending(o Options, rows []ledger.Row, recipe ledger.Recipe) []int {
	var pending []int
	for i, it := range p.items {
		row, done := p.latest[it.class]
		if !done || o.RetryFailed && rows[row].Status.IsFailure() || o.IfChanged == ChangedRerun && rows[row].Recipe != recipe {
			pending = append(pending, i)
		}
	}
	return pending
}

// checkRecipes refuses to add to rows that other commands or hardware made, unless told what to do.
func (p *plan) checkRecipes(o Options, rows []ledger.Row, recipe ledger.Recipe, out *console.Console) error {
	var example ledger.Row
	stale := 0
	for i, row := range rows {
		if row.Recipe != recipe && !p.superseded[i] {
			example = row
			stale++
		}
	}
	if stale == 0 {
		return nil
	}
	change := fmt.Sprintf("%s: the %s changed since %s ran on %s", o.Out,
		strings.Join(recipe.Differences(example.Recipe), " and the "), console.Count(stale, "row"), console.Printable(example.Arch))
	if o.IfChanged != ChangedKeep && o.IfChanged != ChangedRerun {
		return fmt.Errorf("%s; add --if-changed rerun or --if-changed keep, or choose another --out", change)
	}
	out.Printf("%s", change)
	return nil
}

// standing returns the rows that count: the items' in their order, then the file's others.
func (p *plan) standing(o Options, rows []ledger.Row, recipe ledger.Recipe) []ledger.Row {
	standing := make([]ledger.Row, 0, len(rows))
	taken := make([]bool, len(rows))
	take := func(i int) {
		if !taken[i] && !p.superseded[i] && (rows[i].Recipe == recipe || o.IfChanged == ChangedKeep) {
			standing, taken[i] = append(standing, rows[i]), true
		}
	}
	for _, it := range p.items {
		if i, done := p.latest[it.class]; done {
			take(i)
		}
	}
	for i := range rows {
		take(i)
	}
	return standing
}
