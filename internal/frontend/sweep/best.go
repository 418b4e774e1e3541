package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/format/metric"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/frontend/sweep/space"
	"gpushard/internal/result"
)

// ranking says which configurations compete.
type ranking struct {
	by      space.Columns
	indices []int // of by among the sweep's columns
}

func newRanking(o Options, in input) (ranking, error) {
	r := ranking{by: space.NewColumns(o.problemColumns())}
	if o.tunes() && len(r.by.Names) == 0 {
		r.by = in.problem
	}
	for _, name := range r.by.Names {
		index := slices.Index(in.problem.Names, name)
		if index < 0 {
			return ranking{}, fmt.Errorf("--by: no column is named %q; choose from %s", name, strings.Join(in.problem.Names, ", "))
		}
		r.indices = append(r.indices, index)
	}
	return r, nil
}

func (r ranking) problemOf(values []string) []string {
	problem := make([]string, len(r.indices))
	for i, index := range r.indices {
		problem[i] = values[index]
	}
	return problem
}

// contender is a row that could win.
type contender struct {
	item
	row ledger.Row
	// score is the metric in its base unit.
	score float64
}

// contest is one problem on one architecture.
type contest struct {
	name, arch string
	// contenders are in order, the best first. The earlier of equal ones comes first.
	contenders []contender
	// unfinished marks a problem with configurations yet to run, and incomplete one whose driver died.
	unfinished, incomplete bool
}

// contests returns the problems in the input's order. Only this sweep's configurations take part,
// whatever else the results file holds.
func (s *Sweep) contests() (contests []*contest, err error) {
	type problem struct {
		key  space.Key
		arch string
	}
	known := map[problem]*contest{}
	contestOf := func(values []string, arch string) *contest {
		values = s.ranking.problemOf(values)
		id := problem{s.ranking.by.Key(values), arch}
		if known[id] == nil {
			known[id] = &contest{name: s.ranking.by.Name(values), arch: arch}
			contests = append(contests, known[id])
		}
		return known[id]
	}
	for _, it := range s.plan.items {
		rows := s.rowsOf(it)
		if rows == nil {
			contestOf(it.values, s.pool.Devices[0].Arch).unfinished = true
			continue
		}
		c := contestOf(it.values, s.results.Rows[rows[0]].Arch)
		for _, i := range rows {
			row := s.results.Rows[i]
			verified := row.Stage == ledger.Verify || row.Stage != ledger.Run && row.Recipe.Verifies()
			if row.Status == result.Passed && row.Metric != nil && (verified || s.commands.verify == nil) {
				c.contenders = append(c.contenders, contender{item: it, row: row})
			}
			c.incomplete = c.incomplete || s.Results != "" && s.input.candidate(row.Values) == "" && row.Status.IsFailure()
		}
	}
	for _, problem := range s.unlisted {
		contestOf(problem.values, s.pool.Devices[0].Arch).incomplete = true
	}
	for _, c := range contests {
		if err := s.rank(c.contenders); err != nil {
			return nil, err
		}
	}
	return contests, nil
}

// rank scores and sorts contenders, or says why their units do not allow it.
func (s *Sweep) rank(contenders []contender) error {
	// A row that has lost its unit is taken to be in that of the others, if they have just one.
	var model *metric.Value
	oneUnit, assumed := true, false
	for _, c := range contenders {
		if !c.row.UnitUnknown {
			model = cmp.Or(model, c.row.Metric)
			oneUnit = oneUnit && c.row.Metric.Unit == model.Unit
		}
	}
	for i := range contenders {
		value := *contenders[i].row.Metric
		if contenders[i].row.UnitUnknown && model != nil && !model.IsTime() {
			value.Unit, assumed = model.Unit, assumed || model.Unit != "" || !oneUnit
		}
		if model != nil && value.BaseUnit() != model.BaseUnit() {
			return fmt.Errorf("--best cannot compare %s with %s; make --run print the same kind of unit every time", model, value)
		}
		contenders[i].score = value.Base()
	}
	slices.SortStableFunc(contenders, func(a, b contender) int {
		if s.Best == "max" {
			a, b = b, a
		}
		return cmp.Compare(a.score, b.score)
	})
	if !assumed {
		return nil
	}
	// Prefixes are 1000 apart, so a gap over its square root more likely comes from them than from speed.
	const plausibleGap = 30
	old := contenders[slices.IndexFunc(contenders, func(c contender) bool { return c.row.UnitUnknown })]
	fresh := contenders[slices.IndexFunc(contenders, func(c contender) bool { return !c.row.UnitUnknown })]
	if !oneUnit || old.score > plausibleGap*fresh.score || fresh.score > plausibleGap*old.score {
		return fmt.Errorf("--best cannot compare %s with %s, whose unit an earlier release did not keep; delete such rows from %s to run them again",
			fresh.row.Metric, old.row.Metric, s.Out)
	}
	s.unitWarning.Do(func() {
		s.console.Warnf("%s has rows whose unit an earlier release did not keep; they are taken to be in %s", s.Out, model.Unit)
	})
	return nil
}
