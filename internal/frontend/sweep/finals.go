package sweep

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gpushard/internal/base/console"
	"gpushard/internal/engine/runner"
	"gpushard/internal/format/metric"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/frontend/sweep/space"
	"gpushard/internal/result"
)

const (
	// closeShare is how far behind the leader a contender may be and still have lost only by noise.
	closeShare = 0.10
	// heatSize contenders are timed against each other at once. After two heats no more are let in,
	// since among many equal candidates there is always another with a lucky first time.
	heatSize = 8
)

func (c contender) settled() bool {
	return c.row.Stage == ledger.Retime || c.row.Stage == ledger.Confirm
}

// near returns the leader and those close to it.
func (c *contest) near() []contender {
	return slices.DeleteFunc(slices.Clone(c.contenders), func(other contender) bool {
		return math.Abs(other.score-c.contenders[0].score) > closeShare*math.Abs(c.contenders[0].score)
	})
}

// judge returns the contenders that must be timed again, or else the leader, if there is one. It looks
// at nothing but rows, so a sweep that is killed at any point goes on from there.
func (s *Sweep) judge(c *contest) (heat []contender, leader *contender) {
	if c.unfinished || len(c.contenders) == 0 {
		return nil, nil
	}
	first, near := c.contenders[0], c.near()
	settled := slices.DeleteFunc(slices.Clone(near), func(other contender) bool { return !other.settled() })
	switch {
	case first.settled() || len(near) == 1 || s.Retime == 0 || c.incomplete && s.retimesByDriver():
		return nil, &first
	case len(settled) >= 2*heatSize:
		return nil, &settled[0]
	case s.retimesByDriver(): // one run times them all
		return near, nil
	}
	return near[:min(len(near), heatSize)], nil
}

// winner returns the contender that has won, or nil.
func (s *Sweep) winner(c *contest) *contender {
	if _, leader := s.judge(c); leader != nil && (s.Confirm == "" || leader.row.ConfirmDigest == ledger.Digest(s.Confirm)) {
		return leader
	}
	return nil
}

// retimesByDriver reports whether timing a candidate takes a run of the whole driver.
func (s *Sweep) retimesByDriver() bool {
	return s.Results != "" && !s.input.uses(s.commands.run, candidateColumn) && !s.input.uses(s.commands.compile, candidateColumn)
}

// runFinals times and checks until each problem has a winner or no contender. Timings and checks
// take turns, so that a check's work on the CPU cannot disturb a timing.
func (s *Sweep) runFinals(ctx context.Context) error {
	for s.Confirm != "" || s.Retime > 0 {
		contests, err := s.contests()
		if err != nil {
			return err
		}
		var jobs, checks []*job
		for _, c := range contests {
			switch heat, leader := s.judge(c); {
			case c.arch != s.pool.Devices[0].Arch:
			case heat != nil:
				jobs = append(jobs, s.heatJobs(heat)...)
			case leader != nil && s.winner(c) == nil:
				checks = append(checks, &job{item: leader.item, stage: ledger.Confirm, contenders: []contender{*leader}, launches: []launch{{values: leader.row.Values}}})
			}
		}
		// A driver that died while timing blames no candidate, and would be started without end.
		if jobs = slices.DeleteFunc(jobs, func(j *job) bool { return s.deadDrivers[j.class] }); len(jobs) > 0 {
			s.console.Printf("timing the close candidates again, in %s", console.Count(len(jobs), "heat"))
		} else if jobs = checks; len(jobs) > 0 {
			s.console.Printf("confirming %s", console.Count(len(jobs), "winner"))
		}
		rowsBefore := len(s.results.Rows)
		if err := s.runJobs(ctx, jobs); err != nil || len(jobs) == 0 {
			return err
		}
		if len(s.results.Rows) == rowsBefore && (jobs[0].stage == ledger.Confirm || !s.retimesByDriver()) {
			return nil // a workaround's trial has left them all out
		}
		for _, j := range jobs {
			if j.stage == ledger.Retime && s.retimesByDriver() && !j.finished {
				s.deadDrivers[j.class] = true
			}
		}
	}
	return nil
}

// heatJobs puts contenders under one lease, so that they meet the same GPU at the same temperature.
// Those that need different workarounds or different drivers cannot share one.
func (s *Sweep) heatJobs(heat []contender) (jobs []*job) {
	type terms struct {
		workarounds string
		driver      space.Key
	}
	byTerms := map[terms]*job{}
	for _, c := range heat {
		var t terms
		for _, w := range s.session.Settings.Workarounds {
			t.workarounds += fmt.Sprint(w.Matches(c.name))
		}
		if s.retimesByDriver() {
			t.driver = c.class
		}
		j := byTerms[t]
		if j == nil {
			j = &job{item: c.item, stage: ledger.Retime}
			byTerms[t], jobs = j, append(jobs, j)
		}
		if j.contenders = append(j.contenders, c); s.retimesByDriver() {
			j.launches = []launch{{values: c.values}}
		} else {
			j.launches = append(j.launches, launch{values: c.row.Values})
		}
	}
	return jobs
}

// retime runs the contenders in turns, and gives each the median of its new numbers. The first number
// is left out, since it may be luck that brought the contender here.
func (s *Sweep) retime(ctx context.Context, j *job, attempt runner.Attempt) runner.Verdict {
	samples, faults := make([][]metric.Value, len(j.contenders)), make([]error, len(j.contenders))
	type source struct {
		launch int
		label  string
	}
	owners := map[source]int{}
	for i, c := range j.contenders {
		from := source{launch: min(i, len(j.launches)-1)}
		if s.Results != "" {
			from.label = s.input.candidate(c.row.Values)
		}
		owners[from] = i
	}
	for round := range s.Retime {
		for turn := range j.launches {
			if j.current = turn; round%2 == 1 { // so that drift favours nobody
				j.current = len(j.launches) - 1 - turn
			}
			limited, cancel := within(ctx, j.timeout)
			verdict, matches := s.measure(limited, j, attempt)
			if cancel(); !passed(verdict) {
				return verdict
			}
			for _, match := range matches {
				if i, competes := owners[source{j.current, match.Label}]; competes {
					samples[i], faults[i] = append(samples[i], match.Value), cmp.Or(faults[i], match.Err)
				}
			}
		}
	}
	for i, values := range samples {
		row := ledger.Row{Values: j.contenders[i].row.Values, Status: result.Failed, Message: "it gave no number when it was timed again"}
		slices.SortFunc(values, func(a, b metric.Value) int { return cmp.Compare(a.Base(), b.Base()) })
		if len(values) > 0 {
			row.Status, row.Metric, row.Message = result.Passed, &values[len(values)/2], "the median of "+console.Count(len(values), "more run")
		}
		if faults[i] != nil {
			row.Status, row.Metric, row.Message = result.Failed, nil, s.secrets.Hide(faults[i].Error())
		} else if slices.ContainsFunc(values, func(v metric.Value) bool { return v.BaseUnit() != values[0].BaseUnit() }) {
			row.Status, row.Metric, row.Message = result.Failed, nil, "its runs printed different kinds of unit"
		}
		j.rows = append(j.rows, row)
	}
	return s.judgeResults(j, runner.Verdict{})
}

func (s *Sweep) confirm(ctx context.Context, j *job, attempt runner.Attempt) runner.Verdict {
	verdict := s.launch(ctx, s.commands.confirm, j, attempt.Command())
	if code := verdict.ExitCode; verdict.Status == "" && (code == result.ExitNotFound || code == result.ExitCannotExecute) {
		// It would reject every candidate in turn.
		verdict.ExitCode, verdict.Err = result.ExitOwnFailure, fmt.Errorf("--confirm exited with code %d, so its command is missing or cannot be run", code)
	}
	return verdict
}

// readmit gives another chance to the candidates that --confirm rejected, if the command has changed
// or the user asks. Their numbers still stand, so they do not run again.
func (s *Sweep) readmit() error {
	var rows []ledger.Row
	var classes []space.Key
	for _, it := range s.plan.items {
		for _, i := range s.rowsOf(it) {
			row := s.results.Rows[i]
			if s.Confirm == "" || row.Stage != ledger.Confirm || row.Status == result.Passed ||
				row.ConfirmDigest == ledger.Digest(s.Confirm) && (!s.RetryFailed || !row.Status.IsFailure()) {
				continue
			}
			if row.Status, row.Stage, row.Message, row.ConfirmDigest = result.Passed, ledger.Run, "", ""; row.Recipe.Verifies() {
				row.Stage = ledger.Verify
			}
			rows, classes = append(rows, row), append(classes, it.class)
		}
	}
	return s.appendRows(rows, classes)
}
