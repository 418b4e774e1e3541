package bench

import (
	"fmt"
	"math"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/format/metric"
)

func (v Verdict) words() string { return strings.ReplaceAll(string(v), "_", " ") }

// headline gives the verdict and the change in one line.
func (b *Benchmark) headline() string {
	line := b.Verdict.words()
	switch {
	case b.Change != nil:
		line += fmt.Sprintf(": %s (%s confidence interval %s to %s; threshold %s)", signedPercent(b.Change.Estimate),
			percent(b.Change.Confidence), signedPercent(b.Change.Low), signedPercent(b.Change.High), percent(b.rule.Threshold))
	case b.Verdict == Pass:
		line = strings.TrimSuffix("baseline recorded, but "+b.Reason, ", but ")
	case b.Verdict == TooNoisy && b.Candidate != nil:
		line += ": no baseline was recorded"
	default:
		line += ": " + b.Reason
	}
	return line
}

// details returns the lines that say all about a benchmark. reference is what to call that side.
func (b *Benchmark) details(reference string) (lines []string) {
	for _, side := range b.sides(reference) {
		lines = append(lines, fmt.Sprintf("  %-9s  median %s, from %s to %s, %s",
			side.name, b.format(side.Median), b.format(side.Min), b.format(side.Max), console.Count(len(side.Samples), "run")))
	}
	return append(append(lines, b.headline()), b.noise(reference)...)
}

type namedDistribution struct {
	name string
	*Distribution
}

func (b *Benchmark) sides(reference string) []namedDistribution {
	var sides []namedDistribution
	if b.Reference != nil {
		sides = append(sides, namedDistribution{reference, b.Reference})
	}
	if b.Candidate != nil {
		sides = append(sides, namedDistribution{"command", b.Candidate})
	}
	return sides
}

// noise gives the reason for a TooNoisy verdict, and each side's modes and histogram.
func (b *Benchmark) noise(reference string) []string {
	if b.Verdict != TooNoisy {
		return nil
	}
	lines := []string{b.Reason}
	for _, side := range b.sides(reference) {
		var modes []string
		for _, mode := range side.Modes {
			modes = append(modes, fmt.Sprintf("%s (%s)", b.format(mode.Median), console.Count(mode.Runs, "run")))
		}
		lines = append(lines, "", fmt.Sprintf("%s has %s: %s", side.name, console.Count(len(modes), "mode"), strings.Join(modes, ", ")))
		lines = append(lines, b.histogram(side.Distribution)...)
	}
	return lines
}

// histogram has bins of equal ratio, in which 12 ms and 600 ms both keep their shape.
func (b *Benchmark) histogram(d *Distribution) []string {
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
		line := fmt.Sprintf("  from %10s %4d %s", b.format(d.Min*math.Exp(span*float64(i)/bins)), count, bar)
		lines = append(lines, strings.TrimRight(line, " "))
	}
	return lines
}

func (b *Benchmark) format(value float64) string { return metric.Readable(value, b.Unit).String() }

func percent(fraction float64) string { return fmt.Sprint(math.Round(fraction*1e4)/100, "%") }

func signedPercent(fraction float64) string { return fmt.Sprintf("%+.1f%%", 100*fraction) }
