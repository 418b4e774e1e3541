package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

// PrintTable writes the end of a run as plain text: a row for each GPU, the totals, and what needs
// attention.
func (s Summary) PrintTable(w io.Writer) {
	if s.Simulated != "" {
		printLine(w, "Simulated GPUs (%s): these results say nothing about real hardware.", s.Simulated)
	}
	s.printCommands(w)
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
	s.printFailures(w)
	s.printFlaky(w)
	s.printSkips(w)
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
	PrintRerun(w, s.Run)
}

// PrintRerun writes the table's last line: the command that reruns what failed, if there is one.
func PrintRerun(w io.Writer, run result.Run) {
	if len(run.Rerun) > 0 && slices.ContainsFunc(run.Tests, result.Test.NeedsRerun) {
		printLine(w, "to rerun what failed: %s", rerunLine(secretsOf(run).Args(run.Rerun)))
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
	// Where each test is one case, as under pytest, the skipped tests have said it already.
	if t.Cases.Skipped > 0 && (t.Cases.Total > t.Tests || t.Cases.Skipped != t.Skipped) {
		line += fmt.Sprintf("; %d of %s skipped", t.Cases.Skipped, console.Count(t.Cases.Total, "case"))
	}
	if s.Interrupted {
		line += "; the run was cut short"
	}
	return line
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
