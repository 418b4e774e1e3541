package bench

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/base/console"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

// The files that a benchmark adds to a report folder. Its JUnit is the folder's shard file.
const (
	JSONFile     = "bench.json"
	MarkdownFile = "bench.md"
	PageFile     = "bench.html"
)

const resultFormat = 1

// Result is the content of JSONFile. For a suite its Comparison has only the worst verdict and a count of each.
type Result struct {
	FormatVersion int    `json:"format_version"`
	Name          string `json:"name"`
	// Mode is "against", "baseline" or "update".
	Mode string `json:"mode"`
	Comparison
	Rule
	// Metric is empty for wall time, and for a suite. So is Unit for a suite, or a number that has none.
	Metric     string       `json:"metric"`
	Unit       string       `json:"unit"`
	Benchmarks []*Benchmark `json:"benchmarks"`
	Warnings   []string     `json:"warnings,omitempty"`
	Hardware   Hardware     `json:"hardware"`
	ExitCode   int          `json:"exit_code"`

	isSuite bool
}

// worstFirst is the order in which verdicts decide for a suite.
var worstFirst = []Verdict{Regression, Errored, TooNoisy, Pass, New}

func (b *Benchmark) ownExitCode() int {
	return cmp.Or(b.exitCode, map[Verdict]int{Regression: result.ExitFindings, TooNoisy: result.ExitTooNoisy}[b.Verdict])
}

// conclude takes the verdicts of a series that ran to its end.
func (r *Result) conclude(benchmarks []*Benchmark, severalMetrics bool) {
	counts := map[Verdict]int{}
	for _, b := range benchmarks {
		if b.Name = cmp.Or(b.Benchmark, b.Metric); !r.isSuite {
			b.Name = r.Name
		} else if b.Benchmark != "" && severalMetrics {
			b.Name += " [" + b.Metric + "]"
		}
		counts[b.Verdict]++
	}
	r.Benchmarks = slices.Clone(benchmarks)
	slices.SortStableFunc(r.Benchmarks, func(a, b *Benchmark) int {
		return slices.Index(worstFirst, a.Verdict) - slices.Index(worstFirst, b.Verdict)
	})
	worst := r.Benchmarks[0]
	if r.ExitCode = worst.ownExitCode(); !r.isSuite {
		r.Comparison, r.Metric, r.Unit = worst.Comparison, worst.Metric, worst.Unit
		return
	}
	var tally []string
	for _, verdict := range worstFirst {
		if counts[verdict] > 0 {
			tally = append(tally, fmt.Sprint(counts[verdict], " ", verdict.words()))
		}
	}
	r.Comparison = Comparison{Verdict: worst.Verdict, Reason: console.Count(len(benchmarks), "benchmark") + ": " + strings.Join(tally, ", ")}
}

// fail makes the whole series an error.
func (r *Result) fail(exitCode int, reason string) {
	r.Comparison, r.Benchmarks, r.ExitCode = Comparison{Verdict: Errored, Reason: reason}, []*Benchmark{}, exitCode
}

// Headline gives the verdict in one line, unless it is an error that quotes output.
func (r Result) Headline() string {
	switch {
	case !r.isSuite && len(r.Benchmarks) == 1:
		return r.Benchmarks[0].headline()
	case r.Mode == "update" && r.Verdict == Pass:
		return "baseline recorded for " + console.Count(len(r.Benchmarks), "benchmark")
	}
	return r.Verdict.words() + ": " + r.Reason
}

// Text is the result as a terminal shows it.
func (r Result) Text() string {
	lines := []string{r.Name + " on " + r.Hardware.String()}
	if !r.isSuite && len(r.Benchmarks) == 1 {
		return printableLines("", append(lines, r.Benchmarks[0].details(r.Mode)...))
	}
	return printableLines("", slices.Concat(lines, r.plot().lines(), strings.Split(r.Headline(), "\n")))
}

// Markdown suits a CI job's summary. Users' text appears only in code blocks, where it stays text.
func (r Result) Markdown() string {
	const code = "    "
	text := "### gpushard bench: " + r.Verdict.words() + "\n\n" +
		printableLines(code, append([]string{"benchmark: " + r.Name, "hardware:  " + r.Hardware.String()}, r.Warnings...))
	switch {
	case r.isSuite && len(r.Benchmarks) > 0:
		return text + "\n**" + r.Headline() + "**\n\n" + printableLines(code, r.plot().lines())
	case r.Verdict == Errored:
		return text + "\n" + printableLines(code, strings.Split(r.Reason, "\n"))
	}
	b := r.Benchmarks[0]
	text += "\n**" + r.Headline() + "**\n\n| | Median | Min | Max | Runs |\n|---|--:|--:|--:|--:|\n"
	for _, side := range b.sides(r.Mode) {
		text += fmt.Sprintf("| %s | %s | %s | %s | %d |\n", side.name, b.format(side.Median), b.format(side.Min), b.format(side.Max), len(side.Samples))
	}
	if noise := b.noise(r.Mode); noise != nil {
		text += "\n" + printableLines(code, noise)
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

// cases returns a JUnit case for each benchmark of a suite, and nil for a single one.
func (r Result) cases() []byte {
	if !r.isSuite || len(r.Benchmarks) == 0 {
		return nil
	}
	kinds := map[Verdict]junit.Kind{Regression: junit.Failure, TooNoisy: junit.Failure, Errored: junit.Error, New: junit.Skipped}
	suite := junit.Suite{Name: r.Name}
	for _, b := range r.Benchmarks {
		c := junit.Case{Name: b.Name, Stdout: printableLines("", b.details(r.Mode))}
		if kind, ok := kinds[b.Verdict]; ok {
			c.Outcomes = []junit.Outcome{{Kind: kind, Type: string(b.Verdict), Message: b.headline()}}
		}
		suite.Cases = append(suite.Cases, c)
	}
	var text bytes.Buffer
	_ = junit.Document{Suites: []junit.Suite{suite}}.Write(&text) // a buffer cannot fail
	return text.Bytes()
}

func (r Result) writeFiles(dir string) error {
	return errors.Join(
		writeJSON(filepath.Join(dir, JSONFile), r),
		atomicfile.WriteFile(filepath.Join(dir, MarkdownFile), []byte(r.Markdown()), 0o666),
		atomicfile.Write(filepath.Join(dir, PageFile), 0o666, r.writePage),
	)
}
