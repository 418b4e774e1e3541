package sweep

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"gpushard/internal/engine/runner"
	"gpushard/internal/format/metric"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/frontend/sweep/shell"
	"gpushard/internal/frontend/sweep/space"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// launch runs a command for the job's current launch, under the attempt's lease.
func (s *Sweep) launch(ctx context.Context, template *shell.Template, j *job, base proc.Command) runner.Verdict {
	l := j.launches[j.current]
	command, err := s.command(template, s.input.fill(l.values, j.device, l.dir), base)
	if err != nil { // a driver printed a candidate that cannot stand where the command puts it
		return wrongResult(err.Error())
	}
	outcome, notApplicable := s.interpret(ctx, proc.Run(ctx, command))
	if notApplicable {
		return runner.Verdict{Outcome: outcome, Status: result.Skipped}
	}
	return runner.Verdict{Outcome: outcome}
}

// wrongResult is a failure that says nothing about the GPU.
func wrongResult(message string) runner.Verdict {
	return runner.Verdict{Status: result.Failed, Message: message, Final: true}
}

func passed(v runner.Verdict) bool { return v.Outcome == proc.Outcome{} && v.Status == "" }

// measure runs --run once, and returns the number that --metric reads or those that --results does.
func (s *Sweep) measure(ctx context.Context, j *job, attempt runner.Attempt) (runner.Verdict, []metric.Match) {
	command := attempt.Command()
	switch {
	case s.pattern == nil:
		return s.launch(ctx, s.commands.run, j, command), nil
	case s.Results != "":
		return s.runDriver(ctx, j, attempt)
	}
	scanner := s.pattern.NewScanner()
	command.Stdout = io.MultiWriter(attempt.Output, scanner)
	command.Stderr = command.Stdout
	verdict := s.launch(ctx, s.commands.run, j, command)
	if !passed(verdict) {
		return verdict, nil
	}
	value, err := scanner.Value()
	if err = cmp.Or(err, s.checkSign(value)); err != nil {
		return wrongResult(err.Error()), nil
	}
	if doubt := scanner.Ambiguity(); doubt != "" {
		s.ambiguityWarning.Do(func() { s.console.Warnf("%s", s.secrets.Hide(doubt)) })
	}
	verdict.Metric = new(value.Base())
	return verdict, []metric.Match{{Value: value}}
}

// checkSign keeps a candidate from winning with the -1 that reports its failure. Other sweeps may measure a signed quantity.
func (s *Sweep) checkSign(value metric.Value) error {
	if s.tunes() && value.Number < 0 {
		return fmt.Errorf("it printed %s, and in tuning a negative number is taken for a failure", value)
	}
	return nil
}

// runDriver returns the last match for each candidate, however the driver ended.
func (s *Sweep) runDriver(ctx context.Context, j *job, attempt runner.Attempt) (runner.Verdict, []metric.Match) {
	var mu sync.Mutex
	var matches []metric.Match
	places := map[string]int{}
	keep := func(match metric.Match) {
		match.Err = cmp.Or(match.Err, s.checkSign(match.Value))
		mu.Lock()
		defer mu.Unlock()
		if place, known := places[match.Label]; known {
			matches[place] = match
		} else if match.Label != "" && space.CheckValue(match.Label) == nil && len(matches) <= space.MaxConfigs {
			places[match.Label], matches = len(matches), append(matches, match)
		}
	}
	// A driver's stdout comes in blocks, so a message on stderr could land inside a number.
	stdout, stderr, command := s.pattern.NewStream(keep), s.pattern.NewStream(keep), attempt.Command()
	command.Stdout, command.Stderr = io.MultiWriter(attempt.Output, stdout), io.MultiWriter(attempt.ErrOutput, stderr)
	verdict := s.launch(ctx, s.commands.run, j, command)
	if passed(verdict) { // a death may have cut 1234 down to 12, which would win
		stdout.Flush()
		stderr.Flush()
	}
	mu.Lock()
	defer mu.Unlock()
	switch {
	case len(matches) > space.MaxConfigs:
		return wrongResult(fmt.Sprintf("it printed more than the limit of %d results", space.MaxConfigs)), nil
	case passed(verdict) && matches == nil:
		return wrongResult(fmt.Sprintf("no line of the output matches --results '%s'", s.pattern)), nil
	}
	return verdict, slices.Clone(matches)
}

// rowOf takes N/A to mean that the candidate does not apply. Any other word may report a failure.
func (s *Sweep) rowOf(j *job, match metric.Match) ledger.Row {
	row := ledger.Row{Values: j.values, Status: result.Passed}
	if s.Results != "" {
		row.Values = s.input.withCandidate(j.values, match.Label)
	}
	switch {
	case match.Err == nil:
		row.Metric = &match.Value
	case strings.EqualFold(match.Text, "N/A"):
		row.Status, row.Message = result.Skipped, "the driver printed N/A"
	default:
		row.Status, row.Message = result.Failed, s.secrets.Hide(match.Err.Error())
	}
	return row
}

// judgeResults fails a run that ended well if one of its results is unusable.
func (s *Sweep) judgeResults(j *job, verdict runner.Verdict) runner.Verdict {
	j.finished = passed(verdict)
	if i := slices.IndexFunc(j.rows, func(row ledger.Row) bool { return row.Status.IsFailure() }); i >= 0 && j.finished {
		return wrongResult(fmt.Sprintf("%.200s: %s", s.input.candidate(j.rows[i].Values), j.rows[i].Message))
	}
	return verdict
}
