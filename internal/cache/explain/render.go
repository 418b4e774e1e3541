package explain

import (
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/doctor"
)

const maxShownCauses = 20

// Line is the whole explanation in one line: hits, misses, the top cause and, if any miss was avoidable, where to read on.
func (e Explanation) Line() string {
	line := e.counts()
	if !e.UpToDate && len(e.Causes) > 0 {
		top := e.Causes[0]
		line += fmt.Sprintf("; top cause: %s %s (%s)", top.Kind, top.Subject, top.cost())
	}
	if e.WastedMisses > 0 {
		line += "; see 'gpushard cache explain'"
	}
	return console.Printable(line)
}

func (e Explanation) counts() string {
	if e.UpToDate {
		return "up to date: nothing ran and nothing missed"
	}
	misses := fmt.Sprintf("%d misses", e.Misses)
	if e.Misses == 1 {
		misses = "1 miss"
	}
	// Rounding down keeps 100% for a build with no miss.
	return fmt.Sprintf("%s, %s (%d%% hit rate)", console.Count(e.Hits, "hit"), misses, 100*e.Hits/max(e.Spawns, 1))
}

func (e Explanation) summary() []string {
	lines := []string{e.counts()}
	if e.Misses > 0 {
		lines = append(lines, fmt.Sprintf("The misses took %s. %d of them, taking %s, could have been hits.",
			duration(e.Seconds), e.WastedMisses, duration(e.WastedSeconds)))
	}
	return lines
}

func (c Cause) cost() string { return console.Count(c.Actions, "action") + ", " + duration(c.Seconds) }

func duration(seconds float64) string {
	if seconds < 60 {
		return fmt.Sprintf("%.1f s", seconds)
	}
	return (time.Duration(math.Round(seconds)) * time.Second).String()
}

type causeRow struct {
	name, text string
	// quoted marks text that is all the user's, and none of it ours.
	quoted bool
}

func (c Cause) rows() []causeRow {
	var rows []causeRow
	for _, row := range []causeRow{
		{"why", c.Detail, false},
		{"old", c.Old, true},
		{"new", c.New, true},
		{"among", strings.Join(c.Subjects, " "), true},
		{"targets", strings.Join(c.Targets, " "), true},
		{"fix", c.Fix, false},
	} {
		if row.text != "" {
			rows = append(rows, row)
		}
	}
	return rows
}

func (e Explanation) shownCauses() (shown []Cause, note string) {
	if more := len(e.Causes) - maxShownCauses; more > 0 {
		return e.Causes[:maxShownCauses], fmt.Sprintf("\n%s not shown; --json has all.\n", console.Count(more, "cheaper cause"))
	}
	return e.Causes, ""
}

// WriteText writes the explanation for a terminal, without its warnings.
func (e Explanation) WriteText(w io.Writer) {
	fmt.Fprintln(w, strings.Join(e.summary(), "\n"))
	if e.Against != "" && e.Misses > 0 {
		fmt.Fprintf(w, "Compared with %s.\n", console.Printable(e.Against))
	}
	shown, note := e.shownCauses()
	for i, cause := range shown {
		fmt.Fprintf(w, "\n%d. %s %s (%s)\n", i+1, cause.Kind, console.Printable(cause.Subject), cause.cost())
		for _, row := range cause.rows() {
			fmt.Fprintf(w, "   %-8s %s\n", row.name+":", console.Printable(row.text))
		}
	}
	fmt.Fprint(w, note)
	if findings := e.ShownFindings(); len(findings) > 0 {
		fmt.Fprint(w, "\nIn the command's configuration:\n")
		doctor.Print(w, findings)
	}
}

// ShownFindings returns the faults of the configuration if there was waste, which they may explain.
func (e Explanation) ShownFindings() []doctor.Finding {
	if e.WastedMisses == 0 {
		return nil
	}
	return e.Findings
}

// WriteMarkdown writes the explanation for a CI job's summary.
func (e Explanation) WriteMarkdown(w io.Writer) {
	cache := "Bazel cache"
	if e.Tool == Ninja {
		cache = "Compile cache"
	}
	fmt.Fprintf(w, "### %s: %s\n", cache, strings.Join(e.summary(), "\n\n"))
	if e.Against != "" && e.Misses > 0 {
		fmt.Fprintf(w, "Compared with %s.\n", escapeMarkdown(e.Against))
	}
	for _, warning := range e.Warnings {
		fmt.Fprintf(w, "\n> **Warning:** %s\n", escapeMarkdown(warning))
	}
	shown, note := e.shownCauses()
	if len(shown) > 0 {
		fmt.Fprint(w, "\n| Cause | Subject | Actions | Time | Waste |\n|---|---|--:|--:|---|\n")
	}
	for _, cause := range shown {
		waste := "no"
		if cause.Waste {
			waste = "yes"
		} else if cause.Kind == Unknown {
			waste = "unknown"
		}
		fmt.Fprintf(w, "| %s | %s | %d | %s | %s |\n",
			cause.Kind, strings.ReplaceAll(codeSpan(cause.Subject), "|", `\|`), cause.Actions, duration(cause.Seconds), waste)
	}
	for _, cause := range shown {
		fmt.Fprintf(w, "\n**%s** %s\n\n", cause.Kind, codeSpan(cause.Subject))
		for _, row := range cause.rows() {
			text := escapeMarkdown(row.text)
			if row.quoted {
				text = codeSpan(row.text)
			}
			fmt.Fprintf(w, "- %s: %s\n", row.name, text)
		}
	}
	fmt.Fprint(w, note)
	for i, finding := range e.ShownFindings() {
		if i == 0 {
			fmt.Fprint(w, "\n**In the command's configuration**\n\n")
		}
		fmt.Fprintf(w, "- %s: %s. Fix: %s\n", codeSpan(finding.Where()), escapeMarkdown(finding.Message), escapeMarkdown(finding.Fix))
	}
}

// codeSpan keeps text literal by fencing it with more backticks than it has in a row.
func codeSpan(text string) string {
	fence, text := "`", console.Printable(text)
	if !strings.Contains(text, fence) {
		return fence + text + fence
	}
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence + " " + text + " " + fence
}

// escapeMarkdown keeps text literal. An underscore inside a word is already, and flags stay searchable.
func escapeMarkdown(text string) string {
	text = console.Printable(text)
	inWord := func(i int) bool { return i >= 0 && i < len(text) && text[i]|0x20 >= 'a' && text[i]|0x20 <= 'z' }
	var escaped strings.Builder
	for i := range len(text) {
		if strings.IndexByte("\\`*[]<>&|~$!#", text[i]) >= 0 || text[i] == '_' && (!inWord(i-1) || !inWord(i+1)) {
			escaped.WriteByte('\\')
		}
		escaped.WriteByte(text[i])
	}
	return escaped.String()
}
