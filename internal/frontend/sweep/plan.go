package sweep

import (
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/suite"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/frontend/sweep/space"
)

// item is one configuration of this sweep.
type item struct {
	name   string
	values []string
	// class is shared by equal configurations.
	class space.Key
}

// standing is the rows that count for a class: one, or all those of a driver's run.
type standing struct {
	rows []int
	// places finds a candidate in rows. It is nil unless they are a driver's.
	places map[string]int
}

// plan is this shard's configurations, set against the rows that the results file holds.
type plan struct {
	items []item
	// merged counts the configurations left out for being equal to another, and all those of every shard.
	merged, all int

	// classes has the class of each row, and the first earlier rows were in the file at the start.
	classes []space.Key
	earlier int
	latest  map[space.Key]standing
	// leaving holds the rows that were run again or cut short, and so leave the file. Others that no longer
	// count stay: a wrong --canonicalize, or joining two architectures' files, must not cost a result.
	leaving map[int]bool
}

// chooseItems takes the class of each configuration, and keeps this shard's distinct ones.
func (s *Sweep) chooseItems(classes []space.Key) {
	seen := make(map[space.Key]bool, len(classes))
	all := make([]item, 0, len(classes))
	var names, keys []string
	for i, config := range s.input.configs {
		if seen[classes[i]] {
			continue
		}
		seen[classes[i]] = true
		it, key := item{s.input.name(config.Values), config.Values, classes[i]}, classes[i]
		if all = append(all, it); s.NumShards == 0 {
			continue
		}
		if s.Candidates != "" { // a problem stays in one shard, which then knows its winner
			key = s.ranking.by.Key(s.ranking.problemOf(it.values))
		}
		names, keys = append(names, it.name), append(keys, string(key[:]))
	}
	s.plan.all, s.plan.merged = len(all), s.input.repeats+len(classes)-len(all)
	if s.NumShards == 0 {
		s.plan.items = all
		return
	}
	for _, i := range suite.ShardByKey(s.session, names, keys, s.RunShard, s.NumShards) {
		s.plan.items = append(s.plan.items, all[i])
	}
}

// indexRows works out which rows count, as if those of the tests that were cut short had never been written.
func (s *Sweep) indexRows(cutShort map[string]bool) {
	s.plan.latest, s.plan.leaving = make(map[space.Key]standing, len(s.plan.classes)), map[int]bool{}
	for i := range s.plan.classes {
		if name, ours := s.written[i]; ours && cutShort[name] {
			s.plan.leaving[i] = true
		} else {
			s.indexRow(i)
		}
	}
}

// indexRow makes a row the newest of its class.
func (s *Sweep) indexRow(index int) {
	rows, class := s.results.Rows, s.plan.classes[index]
	row, st := rows[index], s.plan.latest[class]
	supersede := func(older int) {
		if index >= s.plan.earlier || s.input.columns.Key(s.launched(rows[older].Values)) == s.input.columns.Key(s.launched(row.Values)) &&
			(rows[older].Arch == row.Arch || s.IfChanged == ChangedRerun) {
			s.plan.leaving[older] = true
		}
	}
	if row.Batch.ID == "" || len(st.rows) == 0 || rows[st.rows[0]].Batch != row.Batch {
		for _, older := range st.rows {
			supersede(older)
		}
		if st = (standing{}); row.Batch.ID != "" {
			st.places = map[string]int{}
		}
	}
	candidate := s.input.candidate(row.Values)
	if place, known := st.places[candidate]; known {
		supersede(st.rows[place])
		st.rows[place] = index
		return
	}
	if st.places != nil {
		st.places[candidate] = len(st.rows)
	}
	st.rows = append(st.rows, index)
	s.plan.latest[class] = st
}

// launched returns the configuration whose run gave a row with these values.
func (s *Sweep) launched(values []string) []string {
	if s.Results != "" {
		return s.input.withCandidate(values, "")
	}
	return values
}

// rowsOf returns the indices of a configuration's rows, or nil if it has yet to run.
func (s *Sweep) rowsOf(it item) []int {
	rows := s.plan.latest[it.class].rows
	if rows == nil {
		return nil
	}
	if first := s.results.Rows[rows[0]]; len(rows) < first.Batch.Size || first.Recipe != s.recipe && s.IfChanged == ChangedRerun {
		return nil
	}
	return rows
}

// deciding returns the row that speaks for a configuration: one that failed, or else one that passed.
func (s *Sweep) deciding(rows []int) ledger.Row {
	rank := func(i int) int {
		if row := s.results.Rows[i]; row.Status.IsFailure() {
			return 2
		} else if row.Metric != nil {
			return 1
		}
		return 0
	}
	return s.results.Rows[slices.MaxFunc(rows, func(a, b int) int { return rank(a) - rank(b) })]
}

// checkRecipes refuses to add to rows that other commands or hardware made, unless told what to do.
func (s *Sweep) checkRecipes() error {
	example, stale := -1, 0
	for _, st := range s.plan.latest {
		for _, i := range st.rows {
			if s.results.Rows[i].Recipe != s.recipe {
				example, stale = max(example, i), stale+1
			}
		}
	}
	if stale == 0 {
		return nil
	}
	row := s.results.Rows[example]
	change := fmt.Sprintf("%s: the %s changed since %s ran on %s", s.Out,
		strings.Join(s.recipe.Differences(row.Recipe), " and the "), console.Count(stale, "row"), console.Printable(row.Arch))
	if s.IfChanged != ChangedKeep && s.IfChanged != ChangedRerun {
		return fmt.Errorf("%s; add --if-changed rerun or --if-changed keep, or choose another --out", change)
	}
	s.console.Printf("%s", change)
	return nil
}
