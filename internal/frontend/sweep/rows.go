package sweep

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/frontend/sweep/space"
	"gpushard/internal/result"
)

// maxAnnounced failures are printed as they come. A tuning sweep can have thousands.
const maxAnnounced = 20

// record writes the rows of a job that has its verdict. Calls must not overlap.
func (s *Sweep) record(j *job, test result.Test) error {
	var rows []ledger.Row
	classes, stage := []space.Key{j.class}, ""
	if j.stage == ledger.Run {
		rows = s.rowsOfRun(j, test)
		stage = string(rows[0].Stage) + ": "
	} else {
		rows, classes = s.rowsOfFinal(j, test)
	}
	if test.Status.IsFailure() {
		s.announceFailure(test.Name, stage+explain(test.Deciding()))
	}
	for i := range rows {
		s.written[len(s.results.Rows)+i] = test.Name
	}
	return s.appendRows(rows, classes)
}

// appendRows takes a class for each row, or one for all.
func (s *Sweep) appendRows(rows []ledger.Row, classes []space.Key) error {
	if err := s.results.Append(rows...); err != nil {
		return fmt.Errorf("cannot record a result: %w", err)
	}
	for i := range rows {
		s.plan.classes = append(s.plan.classes, classes[i%len(classes)])
		s.indexRow(len(s.plan.classes) - 1)
	}
	return nil
}

// rowsOfRun returns a configuration's row. A driver has one for each result, and one with no
// candidate if it did not finish.
func (s *Sweep) rowsOfRun(j *job, test result.Test) []ledger.Row {
	deciding, ran := test.Deciding(), test.Last()
	whole := ledger.Row{Values: j.values, Status: deciding.Status, Stage: ledger.Run, Arch: j.device.Arch, Recipe: s.recipe}
	switch {
	case deciding.Group == string(ledger.Compile):
		whole.Stage = ledger.Compile
	case deciding.Group == string(ledger.Verify) && len(test.Attempts) > 1:
		whole.Stage, ran = ledger.Verify, test.Attempts[len(test.Attempts)-2]
	case deciding.Status == result.Passed && s.commands.verify != nil:
		whole.Stage = ledger.Verify
	}
	whole.GPU, whole.Seconds = gpuList(ran.GPUs), ran.Duration().Seconds()
	if deciding.Status != result.Passed {
		whole.Message = explain(deciding)
	} else if test.Status == result.Flaky {
		whole.Message = "passed after a retry"
	}
	if s.Results == "" {
		if j.rows != nil {
			whole.Metric = j.rows[0].Metric
		}
		return []ledger.Row{whole}
	}
	var rows []ledger.Row
	if deciding.Status != result.Skipped {
		rows = slices.Clone(j.rows)
	}
	if !j.finished {
		if rows != nil {
			whole.Message = fmt.Sprintf("incomplete after %s: %s", console.Count(len(rows), "result"), whole.Message)
		}
		rows = append(rows, whole)
	}
	batch := ledger.Batch{ID: strings.ToLower(rand.Text()[:6]), Size: len(rows)}
	for i := range rows {
		row := &rows[i]
		row.Stage, row.GPU, row.Arch, row.Seconds, row.Recipe, row.Batch = whole.Stage, whole.GPU, whole.Arch, whole.Seconds, whole.Recipe, batch
	}
	return rows
}

// rowsOfFinal returns the new rows of the contenders that a job has judged, and their classes.
func (s *Sweep) rowsOfFinal(j *job, test result.Test) (rows []ledger.Row, classes []space.Key) {
	deciding := test.Deciding()
	for i, c := range j.contenders {
		row := c.row
		switch {
		case j.finished && j.stage == ledger.Retime:
			row.Status, row.Metric, row.Message, row.UnitUnknown = j.rows[i].Status, j.rows[i].Metric, j.rows[i].Message, false
			row.GPU = gpuList(deciding.GPUs)
		case deciding.Status == result.Passed:
		case i == j.current && len(j.launches) == len(j.contenders):
			row.Status, row.Message = deciding.Status, explain(deciding)
		default:
			continue
		}
		if row.Stage, row.ConfirmDigest = j.stage, ""; j.stage == ledger.Confirm {
			row.ConfirmDigest = ledger.Digest(s.Confirm)
		}
		rows, classes = append(rows, row), append(classes, c.class)
	}
	return rows, classes
}

func (s *Sweep) announceFailure(name, message string) {
	if s.failures++; s.failures <= maxAnnounced {
		s.console.Printf("%.200s: %s", console.Printable(name), message)
	} else if s.failures == maxAnnounced+1 {
		s.console.Printf("further failures go only to %s and the reports", s.Out)
	}
}

func gpuList(gpus []result.GPU) string {
	labels := make([]string, len(gpus))
	for i, g := range gpus {
		labels[i] = g.Label()
	}
	return strings.Join(labels, " ")
}
