package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/format/metric"
	"gpushard/internal/result"
)

// ID tells apart the numbers that one run of a command gives.
type ID struct {
	// Metric is a --metric, or empty for wall time.
	Metric string `json:"metric,omitempty"`
	// Benchmark is the name that a suite gave the number, if it did.
	Benchmark string `json:"benchmark,omitempty"`
}

// reading is one number of one run, or why a suite could not give it.
type reading struct {
	ID
	metric.Match
}

// sampler runs a command once.
type sampler func() ([]reading, error)

// onlyErrors is a warm-up run, whose numbers do not count.
func (s sampler) onlyErrors() ([]reading, error) {
	readings, err := s()
	return slices.DeleteFunc(readings, func(r reading) bool { return r.Err == nil }), err
}

// Benchmark is one number that is gated, and its verdict.
type Benchmark struct {
	// Name is what reports call it.
	Name string `json:"name"`
	ID
	Comparison
	// Unit is that of the samples, without a prefix: "s", "B/s", "FLOP/s".
	Unit           string `json:"unit"`
	HigherIsBetter bool   `json:"higher_is_better"`

	rule                 Rule
	reference, candidate side
	// asPrinted marks a baseline that has lost its unit, if it had one. printedUnit is the command's.
	asPrinted   bool
	printedUnit string
	exitCode    int
}

// gate judges every benchmark of a command from one series of runs.
type gate struct {
	Rule
	// byUnit lets times and rates say which way is better, since one flag cannot speak for a mix of them.
	byUnit     bool
	benchmarks []*Benchmark
	byID       map[ID]*Benchmark
}

func newGate(rule Rule, byUnit bool, recorded []baseline) *gate {
	g := &gate{Rule: rule, byUnit: byUnit, byID: map[ID]*Benchmark{}}
	for _, entry := range recorded {
		b := g.benchmark(entry.ID)
		b.Unit, b.reference, b.asPrinted = entry.Unit, side{entry.Samples, true}, !entry.Converted && entry.Unit == ""
	}
	return g
}

func (g *gate) benchmark(id ID) *Benchmark {
	if g.byID[id] == nil {
		g.byID[id] = &Benchmark{ID: id}
		g.benchmarks = append(g.benchmarks, g.byID[id])
	}
	return g.byID[id]
}

// compare takes samples until every verdict is clear. reference is nil when it is a baseline.
func (g *gate) compare(reference, candidate sampler) error {
	turns := []func() error{func() error { return g.take(reference, true) }, func() error { return g.take(candidate, false) }}
	return g.repeat(turns, func(b *Benchmark, runs int) {
		switch {
		case len(b.reference.samples) == 0 && runs == 1:
			b.Verdict, b.Reason = New, "there is nothing to compare it with"
		case !b.reference.recorded && len(b.reference.samples) < runs:
			b.fail(result.ExitFindings, fmt.Errorf("run %d of --against did not report it", runs))
		default:
			if seen, decided := b.rule.decide(b.reference, b.candidate); decided {
				b.Comparison = seen
				b.doubtOldUnit()
			}
		}
	})
}

// record takes every run that is allowed, since all later verdicts rest on them.
func (g *gate) record(candidate sampler) error {
	return g.repeat([]func() error{func() error { return g.take(candidate, false) }}, func(b *Benchmark, runs int) {
		if runs >= b.rule.MaxRuns {
			b.Comparison = b.rule.assess(b.candidate)
		}
	})
}

// repeat gives each command its turn, and then judges the benchmarks that have no verdict, until all have one.
func (g *gate) repeat(turns []func() error, judge func(b *Benchmark, runs int)) error {
	for runs := 1; runs == 1 || slices.ContainsFunc(g.benchmarks, (*Benchmark).undecided); runs++ {
		for _, turn := range turns {
			if err := turn(); err != nil {
				return err
			}
		}
		slices.Reverse(turns) // so that neither drift nor going first favours one side
		if runs == 1 {
			g.shareRisk()
		}
		for _, b := range g.benchmarks {
			switch {
			case !b.undecided():
			case len(b.candidate.samples) == 0:
				b.fail(result.ExitFindings, errors.New("it has vanished: the command no longer reports it"))
			case len(b.candidate.samples) < runs:
				b.fail(result.ExitFindings, errors.New("only some runs of the command report it"))
			default:
				judge(b, runs)
			}
		}
	}
	return nil
}

// shareRisk gives each benchmark its rule, once the first run has shown how many there are.
func (g *gate) shareRisk() {
	g.comparisons = len(g.benchmarks)
	asked := g.Rule
	for _, b := range g.benchmarks {
		if b.rule = asked.withEnoughRuns(0); b.reference.recorded {
			b.rule = asked.withEnoughRuns(len(b.reference.samples))
		}
		if g.byUnit && (b.Unit == metric.Seconds || metric.IsRate(b.Unit)) {
			b.rule.HigherIsBetter = b.Unit != metric.Seconds
		}
		b.HigherIsBetter, g.MaxRuns = b.rule.HigherIsBetter, max(g.MaxRuns, b.rule.MaxRuns)
		if b.HigherIsBetter && g.Threshold >= 1 {
			b.fail(result.ExitBadInput, errors.New("a rate cannot fall by 100% or more; lower --threshold"))
		}
	}
}

func (g *gate) take(sample sampler, isReference bool) error {
	if sample == nil {
		return nil
	}
	readings, err := sample()
	for _, r := range readings {
		if r.Err != nil && isReference && !strings.ContainsAny(r.Text, "0123456789") {
			continue // mending a broken benchmark is no regression, but a number that cannot be read may hide one
		}
		switch b := g.benchmark(r.ID); {
		case r.Err != nil && b.Verdict != Regression && b.Verdict != Errored: // even after it has passed
			b.fail(result.ExitFindings, r.Err)
		case !b.undecided():
		case isReference:
			b.add(&b.reference, r.Value)
		default:
			b.add(&b.candidate, r.Value)
		}
	}
	return err
}

func (b *Benchmark) undecided() bool { return b.Verdict == "" }

func (b *Benchmark) fail(exitCode int, reason error) {
	b.Comparison, b.exitCode = Comparison{Verdict: Errored, Reason: reason.Error()}, exitCode
}

func (b *Benchmark) add(to *side, value metric.Value) {
	if b.asPrinted && !value.IsTime() && (len(to.samples) == 0 || value.Unit == b.printedUnit) {
		b.printedUnit, value.Unit = value.Unit, ""
	} else if len(b.reference.samples)+len(b.candidate.samples) == 0 {
		b.Unit = value.BaseUnit()
	}
	switch {
	case !usable(value.Base()):
		b.fail(result.ExitBadInput, fmt.Errorf("--metric read %s, of which no percentage can be taken; print a positive number with more digits", value))
	case value.BaseUnit() != b.Unit:
		b.fail(result.ExitBadInput, fmt.Errorf("--metric read %s, in %s, which cannot be compared with numbers in %s; print the same kind of unit every time",
			value, cmp.Or(value.BaseUnit(), "no unit"), cmp.Or(b.Unit, "no unit")))
	default:
		to.samples = append(to.samples, value.Base())
	}
}

// doubtOldUnit refuses a change so large that the prefix may have changed, as from 1.8 T to 926 G.
func (b *Benchmark) doubtOldUnit() {
	const factor = 10
	if b.printedUnit != "" && b.Change != nil && (1+b.Change.Estimate > factor || 1+b.Change.Estimate < 1.0/factor) {
		b.fail(result.ExitBadInput, fmt.Errorf("the baseline has %v with no unit, and the command prints %v %s; record it again with --update",
			b.Reference.Median, b.Candidate.Median, b.printedUnit))
	}
}
