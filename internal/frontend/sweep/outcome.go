package sweep

import (
	"errors"
	"fmt"
	"io"

	"gpushard/internal/base/console"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/result"
)

// maxUnsolvedNamed is how many problems without a winner are named on stderr.
const maxUnsolvedNamed = 10

// Outcome is how a sweep ended. Its JSON form is the output of --json.
type Outcome struct {
	FormatVersion int    `json:"format_version"`
	Out           string `json:"out"`
	ReportDir     string `json:"report_dir"`
	// Configurations counts this shard's, and Earlier those of them that an earlier run did.
	Configurations int `json:"configurations"`
	Earlier        int `json:"earlier"`
	// Statuses counts configurations by the status of their row, or as not_run if they have none.
	Statuses map[string]int `json:"statuses"`
	Best     []Winner       `json:"best"`
	NoWinner []string       `json:"no_winner"`

	// Record is what the reports are made from.
	Record result.Run `json:"-"`
	// Failed reports that some configuration failed, in this run or an earlier one.
	Failed bool `json:"-"`

	table    ledger.Table
	bestRows []ledger.Row
}

// Winner is the best configuration for a problem.
type Winner struct {
	Config map[string]string `json:"config"`
	Metric float64           `json:"metric"`
	Unit   string            `json:"unit"`
	Arch   string            `json:"arch"`
	GPU    string            `json:"gpu"`
}

// summarize passes on stopped, which is what cut the run short.
func (s *Sweep) summarize(run result.Run, stopped error) (*Outcome, error) {
	run.Interrupted = stopped != nil
	s.runner.FinishRun(&run)
	o := &Outcome{
		FormatVersion: result.FormatVersion, Out: s.Out, ReportDir: s.settings.ReportDir, Configurations: len(run.Tests),
		Statuses: map[string]int{}, Best: []Winner{}, NoWinner: []string{},
		Record: run, table: ledger.NewTable(s.input.columns.Names, '\t'),
	}
	earlierFailures := 0
	for _, test := range run.Tests {
		o.Failed = o.Failed || test.Status.IsFailure()
		status := test.Status
		switch status {
		case result.Flaky:
			status = result.Passed
		case result.Infrastructure:
			status = result.NotRun
		}
		o.Statuses[ledger.StatusName(status)]++
		if test.Cached {
			if o.Earlier++; status.IsFailure() {
				earlierFailures++
			}
		}
	}
	if earlierFailures > 0 {
		s.console.Printf("%s failed in an earlier run; --retry-failed runs such rows again", console.Count(earlierFailures, "row"))
	}
	if s.Best != "" {
		stopped = errors.Join(stopped, s.pickWinners(o))
	}
	return o, stopped
}

func (s *Sweep) pickWinners(o *Outcome) error {
	best, unsolved, err := s.ranking.winners(s.plan.standing(s.Options, s.results.Rows, s.recipe))
	o.bestRows, o.NoWinner = best, append(o.NoWinner, unsolved...)
	for _, row := range best {
		winner := Winner{map[string]string{}, row.Metric.Number, row.Metric.Unit, row.Arch, row.GPU}
		for i, name := range s.input.columns.Names {
			winner.Config[name] = row.Values[i]
		}
		o.Best = append(o.Best, winner)
	}
	for i, name := range unsolved {
		if i == maxUnsolvedNamed {
			s.console.Printf("no winner for %d more; --json lists them", len(unsolved)-i)
			break
		}
		if name == "" {
			name = "the sweep"
		}
		s.console.Printf("no winner for %.200s: no row of it passed", console.Printable(name))
	}
	return err
}

// WriteBest writes the winners as a table with the columns of the results file.
func (o *Outcome) WriteBest(w io.Writer) error {
	_, err := fmt.Fprint(w, o.table.Header())
	for i := 0; i < len(o.bestRows) && err == nil; i++ {
		_, err = fmt.Fprint(w, o.table.Line(o.bestRows[i]))
	}
	return err
}
