package sweep

import (
	"cmp"
	"fmt"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/result"
)

// maxNamed is how many problems without a proper winner are named on stderr.
const maxNamed = 10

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
	// Incomplete names the problems whose driver died, or whose candidates could not be listed.
	Incomplete []string `json:"incomplete"`

	// BestText is the winners as a table, or as --best-format has them.
	BestText string `json:"-"`

	failed bool
}

// Winner is the best configuration for a problem.
type Winner struct {
	Config     map[string]string `json:"config"`
	Metric     float64           `json:"metric"`
	Unit       string            `json:"unit"`
	Arch       string            `json:"arch"`
	GPU        string            `json:"gpu"`
	Incomplete bool              `json:"incomplete,omitempty"`
}

func (s *Sweep) summarize() (*Outcome, error) {
	o := &Outcome{
		FormatVersion: result.FormatVersion, Out: s.Out, ReportDir: s.session.ReportDir, Configurations: len(s.plan.items), Earlier: s.earlier,
		Statuses: map[string]int{}, Best: []Winner{}, NoWinner: []string{}, Incomplete: []string{}, failed: s.failures > 0,
	}
	for _, it := range s.plan.items {
		status := result.NotRun
		if rows := s.rowsOf(it); rows != nil {
			status = s.deciding(rows).Status
		}
		o.Statuses[ledger.StatusName(status)]++
		o.failed = o.failed || status.IsFailure()
	}
	if s.Best == "" && !s.tunes() {
		return o, nil
	}
	contests, err := s.contests()
	if err != nil && s.Best != "" {
		return o, err
	}
	for _, c := range contests {
		if c.incomplete {
			if o.Incomplete = append(o.Incomplete, c.name); len(o.Incomplete) <= maxNamed {
				s.console.Printf("%.200s is incomplete, so its best candidate may not have run; --retry-failed tries it again", console.Printable(c.name))
			}
		}
	}
	if s.Best == "" {
		return o, nil
	}
	return o, s.pickWinners(o, contests)
}

func (s *Sweep) pickWinners(o *Outcome, contests []*contest) error {
	var text strings.Builder
	table := ledger.NewTable(s.input.columns.Names, '\t')
	format := s.formatBest
	if s.bestFormat == nil {
		text.WriteString(table.Header())
		format = func(row ledger.Row) (string, error) { return table.Line(row), nil }
	}
	doubtful := 0
	for _, c := range contests {
		won := s.winner(c)
		if won == nil {
			s.noteNoWinner(o, c)
			continue
		}
		if !won.settled() && len(c.near()) > 1 {
			doubtful++
		}
		if won.row.Metric.Number == -1 {
			s.signWarning.Do(func() {
				s.console.Warnf("%.200s won with -1; if that means a failure, have --run exit with an error", console.Printable(won.name))
			})
		}
		line, err := format(won.row)
		if err != nil {
			return err
		}
		text.WriteString(line)
		winner := Winner{map[string]string{}, won.row.Metric.Number, won.row.Metric.Unit, won.row.Arch, won.row.GPU, c.incomplete}
		for i, name := range s.input.columns.Names {
			winner.Config[name] = won.row.Values[i]
		}
		o.Best = append(o.Best, winner)
	}
	o.BestText = text.String()
	if doubtful > 0 && s.Retime == 0 && !s.RetimeGiven {
		s.console.Printf("noise may have picked %s, with a rival within %.0f%%; add --retime %d to time them again", console.Count(doubtful, "winner"), 100*closeShare, defaultRetime)
	}
	if s.NumShards > 1 && s.Candidates == "" && (s.Results == "" || len(s.ranking.by.Names) < len(s.input.problem.Names)) {
		s.console.Printf("these winners are the best of this shard only; join the shards' results and sweep them once more")
	} else if len(o.NoWinner) > 0 {
		return fmt.Errorf("no winner for %s", console.Count(len(o.NoWinner), "problem"))
	}
	return nil
}

func (s *Sweep) noteNoWinner(o *Outcome, c *contest) {
	why := "no row of it passed"
	if c.unfinished {
		why = "some of its configurations have not run"
	} else if len(c.contenders) > 0 {
		why = "its best candidates have yet to be timed again or confirmed"
	}
	if o.NoWinner = append(o.NoWinner, c.name); len(o.NoWinner) <= maxNamed {
		s.console.Printf("no winner for %.200s: %s", console.Printable(cmp.Or(c.name, "the sweep")), why)
	} else if len(o.NoWinner) == maxNamed+1 {
		s.console.Printf("more problems have no winner; --json lists them")
	}
}
