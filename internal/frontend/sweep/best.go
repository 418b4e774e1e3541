package sweep

import (
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/frontend/sweep/space"
	"gpushard/internal/result"
)

// ranking picks the best row for each problem.
type ranking struct {
	highest, needsVerify bool
	by                   space.Columns
	indices              []int // of by among the sweep's columns
}

func newRanking(o Options, columns []string) (ranking, error) {
	r := ranking{highest: o.Best == "max", needsVerify: strings.TrimSpace(o.Verify) != "", by: space.NewColumns(o.problemColumns())}
	for _, name := range r.by.Names {
		index := slices.Index(columns, name)
		if index < 0 {
			return ranking{}, fmt.Errorf("--by: no column is named %q; choose from %s", name, strings.Join(columns, ", "))
		}
		r.indices = append(r.indices, index)
	}
	return r, nil
}

func (r ranking) problemOf(row ledger.Row) []string {
	values := make([]string, len(r.indices))
	for i, index := range r.indices {
		values[i] = row.Values[index]
	}
	return values
}

// winners returns the best row of each problem, in the order in which rows first name them, and
// the names of the problems that have none. The earlier of equal rows wins.
func (r ranking) winners(rows []ledger.Row) (best []ledger.Row, unsolved []string, err error) {
	type contest struct {
		name   string
		leader *ledger.Row
	}
	var contests []contest
	// Results from different architectures are different problems.
	type problem struct {
		key  space.Key
		arch string
	}
	places := map[problem]int{}
	for i := range rows {
		row, values := &rows[i], r.problemOf(rows[i])
		id := problem{r.by.Key(values), row.Arch}
		if _, known := places[id]; !known {
			places[id] = len(contests)
			contests = append(contests, contest{name: r.by.Name(values)})
		}
		if row.Status != result.Passed || row.Metric == nil || r.needsVerify && row.Stage != ledger.Verify {
			continue
		}
		switch c := &contests[places[id]]; {
		case c.leader == nil:
			c.leader = row
		case c.leader.Metric.IsTime() != row.Metric.IsTime():
			return nil, nil, fmt.Errorf("--best cannot compare %s with %s; make --run print a unit always or never", c.leader.Metric, row.Metric)
		case r.highest && row.Metric.Base() > c.leader.Metric.Base(), !r.highest && row.Metric.Base() < c.leader.Metric.Base():
			c.leader = row
		}
	}
	for _, c := range contests {
		if c.leader == nil {
			unsolved = append(unsolved, c.name)
		} else {
			best = append(best, *c.leader)
		}
	}
	return best, unsolved, nil
}
