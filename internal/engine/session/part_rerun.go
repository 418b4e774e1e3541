package session

import (
	"maps"
	"slices"
	"strings"

	"gpushard/internal/result"
)

// lastOutcome is how a script's command fared in the last report.
type lastOutcome struct {
	// Known is false without --rerun-failed, and for a command that the last run did not reach.
	// All the tests of such a command run: a script that stopped at a failure has never tried them.
	Known bool
	// Tests have only their names and verdicts.
	Tests []result.Test
}

// lastOutcome finds a part's command in the last report. Commands that differ only in their
// environment cannot be told apart, so each is given the failures of all.
func (s *Session) lastOutcome() (outcome lastOutcome) {
	if s.Rerun == nil || s.Rerun.unexplained {
		return outcome
	}
	var now []result.Command
	s.Record.locked(func() { now = slices.Clone(s.Record.run.Commands[:s.Record.command]) })
	own := now[len(now)-1]
	if own.Tool == "run" { // it may be a step that later ones need
		return outcome
	}
	differs := func(c result.Command) bool {
		return c.Dir != own.Dir || !slices.Equal(c.Args, own.Args) || c.Missed != ""
	}
	before := slices.DeleteFunc(slices.Clone(s.Rerun.last.Commands), differs)
	outcome.Known = len(before) >= len(slices.DeleteFunc(now, differs))
	for _, command := range before {
		ran := len(outcome.Tests)
		for _, test := range s.Rerun.last.Tests {
			if test.Command == command.Number {
				outcome.Tests = append(outcome.Tests, result.Test{Name: test.Name, Status: test.Status})
			}
		}
		outcome.Known = outcome.Known && (len(outcome.Tests) > ran || command.PassedBefore)
	}
	if outcome.rerun(own.Tool).nothingToRun() {
		s.Record.Update(func(run *result.Run) { run.Commands[own.Number-1].PassedBefore = true })
	}
	return outcome
}

// rerun returns what chooses the command's tests, or nil for all.
func (o lastOutcome) rerun(tool string) *Rerun {
	if !o.Known {
		return nil
	}
	r := newRerun(result.Run{Tool: tool, Tests: o.Tests})
	r.Incomplete = r.Incomplete && len(o.Tests) > 0
	return r
}

// noteRecorded counts as found what ran without Wants being asked: in a command that ran whole, or in
// another process. The own failure of a script's command is no test, and cannot be found.
func (r *Rerun) noteRecorded(tests []result.Test) {
	for _, test := range tests {
		r.Found(test.Name, withoutRemark(test.Name))
	}
	for _, command := range r.last.Commands {
		maps.DeleteFunc(r.found, func(name string, _ bool) bool { return strings.HasPrefix(name, OwnFailureName(command.Tool)) })
	}
}
