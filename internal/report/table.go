package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

// maxListed is how many failed, and how many flaky, tests are named under the table.
const maxListed = 10

// PrintTable writes the end of a run as plain text: a row for each GPU, the totals, and what needs
// attention.
func PrintTable(w io.Writer, run result.Run) { Summarize(run).printTable(w) }

func (s Summary) printTable(w io.Writer) {
	if s.Simulated != "" {
		printLine(w, "Simulated GPUs (%s): these results say nothing about real hardware.", s.Simulated)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "GPU\tARCH\tTESTS\tFAILURES\tFLAKY\tBUSY")
	for _, row := range s.GPUs {
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%s (%.0f%%)\n", console.Printable(row.Label()), console.Printable(row.Arch),
			row.Tests, row.Failures, row.Flaky, formatSeconds(row.BusySeconds), 100*row.BusySeconds/max(s.Totals.WallSeconds, 0.001))
	}
	if s.NoGPU.Tests > 0 {
		fmt.Fprintf(table, "none\t-\t%d\t%d\t%d\t-\n", s.NoGPU.Tests, s.NoGPU.Failures, s.NoGPU.Flaky)
	}
	_ = table.Flush() // like the lines around it, the table is lost if w is closed
	printLine(w, "%s", s.headline())
	printTests(w, "failed", s.Tests, result.Status.IsFailure, result.Test.Deciding)
	printTests(w, "flaky", s.Tests, func(status result.Status) bool { return status == result.Flaky }, firstFailure)
	if s.FailingXML != nil {
		printLine(w, "exited 0, but with failing or damaged JUnit XML: %s", sample(s.FailingXML))
	}
	for _, problem := range s.MergeProblems() {
		printLine(w, "merge: %s", problem)
	}
	for _, q := range s.Quarantined {
		printLine(w, "quarantined: GPU %s%s: %s", q.GPU.Label(), until(q.Until), q.Evidence)
	}
	for _, workaround := range s.Workarounds {
		printLine(w, "workaround: %s: %s", workaround.Name, describeWorkaround(workaround))
	}
}

func printLine(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, console.Printable(fmt.Sprintf(format, args...)))
}

// headline is the run in one sentence.
func (s Summary) headline() string {
	t := s.Totals
	parts := []string{fmt.Sprintf("%d passed", t.Passed)}
	for _, part := range []struct {
		count int
		word  string
	}{{t.Flaky, "flaky"}, {t.Failures, "failed"}, {t.Skipped, "skipped"}, {t.NotRun, "not run"}} {
		if part.count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", part.count, part.word))
		}
	}
	line := fmt.Sprintf("%s in %s: %s", console.Count(t.Tests, "test"), formatSeconds(t.WallSeconds), strings.Join(parts, ", "))
	if t.Cached > 0 {
		line += fmt.Sprintf(" (%d cached)", t.Cached)
	}
	if s.Interrupted {
		line += "; the run was cut short"
	}
	return line
}

func printTests(w io.Writer, word string, tests []result.Test, match func(result.Status) bool, pick func(result.Test) result.Attempt) {
	count := 0
	for _, test := range tests {
		if !match(test.Status) {
			continue
		}
		if count++; count <= maxListed {
			printLine(w, "%s: %s", word, describeTest(test, pick(test)))
		}
	}
	if count > maxListed {
		printLine(w, "%s: %d more, listed in %s and %s", word, count-maxListed, SummaryFile, PageFile)
	}
}

func describeTest(test result.Test, attempt result.Attempt) string {
	line := test.Name
	if where := attempt.Where(); where != "" && !test.Cached {
		line += " on " + where
	}
	if !attempt.Status.IsFailure() {
		attempt = result.Attempt{Status: test.Status}
	}
	attempt.Message = cmp.Or(attempt.Message, test.Message)
	return line + ": " + attempt.Describe()
}

func firstFailure(test result.Test) result.Attempt {
	if i := slices.IndexFunc(test.Attempts, func(a result.Attempt) bool { return a.Status.IsFailure() }); i >= 0 {
		return test.Attempts[i]
	}
	return result.Attempt{}
}

func until(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return " until " + at.UTC().Format("2006-01-02 15:04 UTC")
}

func describeWorkaround(w result.Workaround) string {
	use, expiry := "applied to "+console.Count(w.Uses, "test"), "expires"
	if w.Uses == 0 {
		use = "matched nothing"
	}
	if w.Expired {
		expiry = "EXPIRED"
	}
	return fmt.Sprintf("%s, %s %s (%s)", use, expiry, w.Expires, w.Reason)
}
