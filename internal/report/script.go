package report

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

// maxPrintedCommands keeps the table short when a script calls a runner for each of its tests.
const maxPrintedCommands = 60

// CommandRow is what one runner of a script did.
type CommandRow struct {
	result.Command
	Tally
}

// Line is the command as it would be typed.
func (c CommandRow) Line() string { return console.Printable(shellLine(c.Args)) }

// Time is how long it ran, or why that is not known.
func (c CommandRow) Time() string {
	if c.Missed != "" {
		return "not taken over"
	}
	return formatSeconds(seconds(span{c.Start, c.End}.length()))
}

func commandRows(run result.Run) (rows []CommandRow) {
	for _, command := range run.Commands {
		rows = append(rows, CommandRow{Command: command})
	}
	for _, test := range run.Tests {
		if 0 < test.Command && test.Command <= len(rows) {
			rows[test.Command-1].add(test)
		}
	}
	return rows
}

func (s Summary) printCommands(w io.Writer) {
	rows := slices.Clone(s.Commands)
	if len(rows) > maxPrintedCommands {
		rows = slices.DeleteFunc(rows, func(row CommandRow) bool { return row.Failures == 0 && row.Missed == "" })
		rows = rows[:min(len(rows), maxPrintedCommands)]
	}
	if len(rows) > 0 {
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "#\tTESTS\tFAILURES\tFLAKY\tTIME\tCOMMAND")
		for _, row := range rows {
			fmt.Fprintf(table, "%d\t%d\t%d\t%d\t%s\t%.150s\n", row.Number, row.Tests, row.Failures, row.Flaky, row.Time(), row.Line())
		}
		_ = table.Flush() // like the lines around it, the table is lost if w is closed
	}
	if left := len(s.Commands) - len(rows); left > 0 {
		printLine(w, "the report has %s more", console.Count(left, "command"))
	}
}
