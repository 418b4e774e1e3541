package bench

import (
	_ "embed" // for the page
	"fmt"
	"html/template"
	"io"
	"math"
	"strings"
	"text/tabwriter"

	"gpushard/internal/base/console"
)

//go:embed page.html
var pageTemplate string

// plot has every benchmark's interval on one axis. Places are percentages of its width, and no change is at 50.
type plot struct {
	// From and To label the ends of the axis.
	From, To string
	Rows     []plotRow
}

type plotRow struct {
	Name, Reference, Candidate string
	Verdict                    Verdict
	// Change is the interval in words, and empty if there is none. Note is the benchmark's reason.
	Change, Note                   string
	Low, Estimate, High, Threshold float64
}

func (r Result) plot() plot {
	// One huge change must not squeeze the others to nothing, so the axis ends at 100%.
	reach := max(2*r.Threshold, 0.01)
	for _, b := range r.Benchmarks {
		if b.Change != nil {
			reach = max(reach, min(max(-b.Change.Low, b.Change.High), 1))
		}
	}
	place := func(change float64) float64 { return math.Round(500+500*max(min(change/reach, 1), -1)) / 10 }
	p := plot{From: signedPercent(-reach), To: signedPercent(reach)}
	for _, b := range r.Benchmarks {
		row := plotRow{Name: console.Printable(b.Name), Verdict: b.Verdict, Note: console.Printable(b.Reason), Threshold: place(r.Threshold)}
		if b.HigherIsBetter {
			row.Threshold = place(-r.Threshold)
		}
		if b.Reference != nil {
			row.Reference = b.format(b.Reference.Median)
		}
		if b.Candidate != nil {
			row.Candidate = b.format(b.Candidate.Median)
		}
		if c := b.Change; c != nil {
			row.Change = fmt.Sprintf("%s (%s to %s)", signedPercent(c.Estimate), signedPercent(c.Low), signedPercent(c.High))
			row.Low, row.Estimate, row.High = place(c.Low), place(c.Estimate), place(c.High)
		}
		p.Rows = append(p.Rows, row)
	}
	return p
}

// lines draws the plot in text, with the worst verdicts last, where a log's reader looks first.
func (p plot) lines() []string {
	const width = 31
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	column := func(place float64) int { return int(math.Round(place * (width - 1) / 100)) }
	for i := range p.Rows {
		row, bar := p.Rows[len(p.Rows)-1-i], []byte{}
		if row.Change != "" {
			bar = []byte(strings.Repeat(" ", width))
			bar[column(50)], bar[column(row.Threshold)] = '|', ':'
			copy(bar[column(row.Low):], strings.Repeat("-", column(row.High)-column(row.Low)+1))
			bar[column(row.Estimate)] = 'o'
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\t%s\t%s\n", row.Verdict.words(), row.Name, row.Reference, row.Candidate, row.Change, bar, row.Note)
	}
	_ = table.Flush() // a builder cannot fail
	var lines []string
	for line := range strings.Lines(text.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}

func (r Result) writePage(w io.Writer) error {
	page, err := template.New(PageFile).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, map[string]any{"Result": r, "Headline": r.Headline(), "Plot": r.plot()})
}
