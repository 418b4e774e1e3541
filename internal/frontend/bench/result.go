package bench

import (
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"strings"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

// The files that a benchmark adds to a report folder. Its JUnit is the folder's shard file.
const (
	JSONFile     = "bench.json"
	MarkdownFile = "bench.md"
)

const resultFormat = 1

// Result is the content of JSONFile.
type Result struct {
	FormatVersion int    `json:"format_version"`
	Name          string `json:"name"`
	// Mode is "against", "baseline" or "update".
	Mode string `json:"mode"`
	Comparison
	Rule
	// Metric is empty for wall time. Unit is "s" for times, and empty for other numbers.
	Metric   string   `json:"metric"`
	Unit     string   `json:"unit"`
	Hardware Hardware `json:"hardware"`
	ExitCode int      `json:"exit_code"`
}

func (v Verdict) words() string { return strings.ReplaceAll(string(v), "_", " ") }

func (v Verdict) exitCode() int {
	switch v {
	case Pass:
		return 0
	case TooNoisy:
		return result.ExitTooNoisy
	}
	return result.ExitFindings
}

// Headline gives the verdict and the change in one line.
func (r Result) Headline() string {
	line := r.Verdict.words()
	switch {
	case r.Change != nil:
		line += fmt.Sprintf(": %s (%s confidence interval %s to %s; threshold %s)", signedPercent(r.Change.Estimate),
			percent(r.Change.Confidence), signedPercent(r.Change.Low), signedPercent(r.Change.High), percent(r.Threshold))
	case r.Verdict == Pass:
		line = strings.TrimSuffix("baseline recorded, but "+r.Reason, ", but ")
	case r.Verdict == TooNoisy:
		line += ": no baseline was recorded"
	default:
		line += ": " + r.Reason
	}
	return line
}

// Text is the result as a terminal shows it.
func (r Result) Text() string {
	lines := []string{r.Name + " on " + r.Hardware.String()}
	for _, side := range r.sides() {
		lines = append(lines, fmt.Sprintf("  %-9s  median %s, from %s to %s, %s",
			side.name, r.format(side.Median), r.format(side.Min), r.format(side.Max), console.Count(len(side.Samples), "run")))
	}
	lines = append(lines, strings.Split(r.Headline(), "\n")...)
	return printableLines("", append(lines, r.noise()...))
}

// Markdown suits a CI job's summary. Users' text appears only in code blocks, where it stays text.
func (r Result) Markdown() string {
	text := "### gpushard bench: " + r.Verdict.words() + "\n\n" + printableLines("    ", []string{"benchmark: " + r.Name, "hardware:  " + r.Hardware.String()})
	if r.Verdict == Errored {
		return text + "\n" + printableLines("    ", strings.Split(r.Reason, "\n"))
	}
	text += "\n**" + r.Headline() + "**\n\n| | Median | Min | Max | Runs |\n|---|--:|--:|--:|--:|\n"
	for _, side := range r.sides() {
		text += fmt.Sprintf("| %s | %s | %s | %s | %d |\n", side.name, r.format(side.Median), r.format(side.Min), r.format(side.Max), len(side.Samples))
	}
	if noise := r.noise(); noise != nil {
		text += "\n" + printableLines("    ", noise)
	}
	return text
}

func printableLines(indent string, lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(indent + console.Printable(line) + "\n")
	}
	return text.String()
}

type namedDistribution struct {
	name string
	*Distribution
}

func (r Result) sides() []namedDistribution {
	var sides []namedDistribution
	if r.Reference != nil {
		sides = append(sides, namedDistribution{r.Mode, r.Reference})
	}
	if r.Candidate != nil {
		sides = append(sides, namedDistribution{"command", r.Candidate})
	}
	return sides
}

// noise gives the reason for a TooNoisy verdict, and each side's modes and histogram.
func (r Result) noise() []string {
	if r.Verdict != TooNoisy {
		return nil
	}
	lines := []string{r.Reason}
	for _, side := range r.sides() {
		var modes []string
		for _, mode := range side.Modes {
			modes = append(modes, fmt.Sprintf("%s (%s)", r.format(mode.Median), console.Count(mode.Runs, "run")))
		}
		lines = append(lines, "", fmt.Sprintf("%s has %s: %s", side.name, console.Count(len(modes), "mode"), strings.Join(modes, ", ")))
		lines = append(lines, r.histogram(side.Distribution)...)
	}
	return lines
}

// histogram has bins of equal ratio, in which 12 ms and 600 ms both keep their shape.
func (r Result) histogram(d *Distribution) []string {
	const bins, width = 8, 40
	if d.Min == d.Max {
		return nil
	}
	var counts [bins]int
	span := math.Log(d.Max / d.Min)
	for _, sample := range d.Samples {
		counts[min(bins-1, int(bins*math.Log(sample/d.Min)/span))]++
	}
	var lines []string
	for i, count := range counts {
		bar := strings.Repeat("#", (count*width+len(d.Samples)-1)/len(d.Samples))
		line := fmt.Sprintf("  from %10s %4d %s", r.format(d.Min*math.Exp(span*float64(i)/bins)), count, bar)
		lines = append(lines, strings.TrimRight(line, " "))
	}
	return lines
}

// format gives four digits, in the unit that suits a time.
func (r Result) format(value float64) string {
	unit := r.Unit
	for _, smaller := range []string{"ms", "us", "ns"} {
		if unit != "" && value < 1 {
			value, unit = value*1000, smaller
		}
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 4, 64), 64)
	return strings.TrimSpace(fmt.Sprint(rounded, " ", unit))
}

func percent(fraction float64) string { return fmt.Sprint(math.Round(fraction*1e4)/100, "%") }

func signedPercent(fraction float64) string { return fmt.Sprintf("%+.1f%%", 100*fraction) }

func (r Result) writeFiles(dir string) error {
	if err := writeJSON(filepath.Join(dir, JSONFile), r); err != nil {
		return err
	}
	return atomicfile.WriteFile(filepath.Join(dir, MarkdownFile), []byte(r.Markdown()), 0o666)
}
