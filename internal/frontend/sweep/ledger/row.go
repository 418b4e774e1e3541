package ledger

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"gpushard/internal/format/metric"
	"gpushard/internal/result"
)

// notApplicable is how the file spells result.Skipped.
const notApplicable = "not_applicable"

// Stage is a step in the handling of a configuration.
type Stage string

// The stages, in order. Only contenders for the win reach the last two.
const (
	Compile Stage = "compile"
	Run     Stage = "run"
	Verify  Stage = "verify"
	Retime  Stage = "retime"
	Confirm Stage = "confirm"
)

// Batch ties together the rows from one run of a tuning driver. Size shows whether all were written.
type Batch struct {
	ID   string
	Size int
}

// Row is the outcome of one configuration.
type Row struct {
	// Values are in the order of the sweep's columns, whatever the file's order is.
	Values []string
	// Status is Passed, Failed, Skipped (not applicable), TimedOut or Crashed.
	Status result.Status
	// Stage is the last one that ran.
	Stage Stage
	// GPU lists the indices of the run's GPUs, and is empty if it never ran.
	GPU  string
	Arch string
	// Seconds is the time of the run, or of the compile if it got no further.
	Seconds float64
	Metric  *metric.Value
	Message string
	Recipe  Recipe
	Batch   Batch
	// ConfirmDigest is that of the --confirm command which judged the row.
	ConfirmDigest string
	// UnitUnknown marks a metric from a release that kept no unit but those of time.
	UnitUnknown bool

	text string // as the file has it
}

// OutcomeColumns are the columns that follow a configuration's own.
func OutcomeColumns() []string {
	return []string{"status", "stage", "gpu", "arch", "seconds", "metric", "unit", "message", "recipe"}
}

// StatusName returns a status as the file spells it.
func StatusName(status result.Status) string {
	if status == result.Skipped {
		return notApplicable
	}
	return string(status)
}

// cells returns the values and then the OutcomeColumns.
func (r Row) cells() []string {
	var number, unit string
	if r.Metric != nil {
		number, unit = r.Metric.Digits(), r.Metric.Unit
	}
	seconds := strconv.FormatFloat(r.Seconds, 'f', 3, 64)
	return append(slices.Clip(r.Values), StatusName(r.Status), string(r.Stage), r.GPU, r.Arch, seconds, number, unit, r.Message, r.recipeText())
}

// parseRow undoes cells, for a configuration of that many values.
func parseRow(cells []string, values int) (Row, error) {
	outcome := cells[values:]
	status, stage, seconds, number, unit := outcome[0], outcome[1], outcome[4], outcome[5], outcome[6]
	row := Row{Values: slices.Clone(cells[:values]), Stage: Stage(stage), GPU: outcome[2], Arch: outcome[3], Message: outcome[7]}
	noUnit, err := row.parseRecipe(outcome[8])
	if err != nil {
		return Row{}, err
	}
	// The constant is kept and not the cell, or a report's record would keep the whole file's text in memory.
	statuses := []result.Status{result.Passed, result.Failed, result.Skipped, result.TimedOut, result.Crashed}
	known := slices.IndexFunc(statuses, func(s result.Status) bool { return StatusName(s) == status })
	if known < 0 {
		return Row{}, fmt.Errorf("%.80q is not a status", status)
	}
	row.Status = statuses[known]
	if !slices.Contains([]Stage{Compile, Run, Verify, Retime, Confirm}, row.Stage) {
		return Row{}, fmt.Errorf("%.80q is not a stage", stage)
	}
	if row.Seconds, err = parseNumber(seconds); err != nil || number == "" {
		return row, err
	}
	row.Metric, row.UnitUnknown = &metric.Value{Unit: unit}, unit == "" && !noUnit
	row.Metric.Number, err = parseNumber(number)
	return row, err
}

func parseNumber(cell string) (float64, error) {
	number, err := strconv.ParseFloat(cell, 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, fmt.Errorf("%.80q is not a number", cell)
	}
	return number, nil
}
