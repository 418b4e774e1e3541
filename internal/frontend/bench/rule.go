package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Verdict is the answer of a benchmark.
type Verdict string

// The verdicts. Errored means that there was nothing to judge.
const (
	Pass       Verdict = "pass"
	Regression Verdict = "regression"
	TooNoisy   Verdict = "too_noisy"
	Errored    Verdict = "error"
)

// The values of --max-runs. With fewer runs no ordering of the samples is unlikely enough.
const (
	FewestRuns     = 5
	DefaultMaxRuns = 40
	MostRuns       = 1000
)

const (
	// confidence is that of the interval, over all the looks of a series together.
	confidence = 0.99
	// firstLook is late enough for a second mode to have shown itself, unless it is rare.
	firstLook = 10
	// The shares of samples outside the main mode that count as outliers. An early look allows
	// fewer, since more runs could still show them to be a mode.
	earlyOutliers, finalOutliers = 0.05, 0.15
	// rounding keeps a change of exactly the threshold from passing it by floating-point error.
	rounding = 1e-9
)

// Rule decides when a series of runs ends, and with what verdict.
type Rule struct {
	// Threshold is the largest worsening that passes, as a fraction.
	Threshold      float64 `json:"threshold"`
	HigherIsBetter bool    `json:"higher_is_better"`
	// MaxRuns limits the measured runs of each command.
	MaxRuns int `json:"max_runs"`
}

// ParseThreshold reads "5%" or "0.05".
func ParseThreshold(text string) (float64, error) {
	digits, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	switch {
	case err != nil || !(value >= 0) || math.IsInf(value, 0):
		return 0, fmt.Errorf("--threshold %q is not a percentage of zero or more, such as 5%%", text)
	case isPercent:
		return value / 100, nil
	case value >= 0.5: // far likelier meant as half a percent than as a gate that lets 50% through
		return 0, fmt.Errorf("--threshold %s could mean %[1]s%% or %s; write it with a %% sign", digits, percent(value))
	}
	return value, nil
}

// Change is the candidate's value over the reference's, less one, with its confidence interval.
type Change struct {
	Estimate   float64 `json:"estimate"`
	Low        float64 `json:"low"`
	High       float64 `json:"high"`
	Confidence float64 `json:"confidence"`
}

// Comparison is what a series showed. Change and Reference are nil when a baseline was being recorded.
type Comparison struct {
	Verdict Verdict `json:"verdict"`
	// Reason explains TooNoisy and Errored, and warns of a weak baseline.
	Reason    string        `json:"reason,omitempty"`
	Change    *Change       `json:"change,omitempty"`
	Reference *Distribution `json:"reference,omitempty"`
	Candidate *Distribution `json:"candidate,omitempty"`
}

// sampler runs a command once, and returns a positive number.
type sampler func() (float64, error)

// side is the samples of one command. With no sampler they are a baseline's, and fixed.
type side struct {
	sample  sampler
	samples []float64
}

// compare takes samples until the verdict is clear. Looking after every run would multiply the
// chance of a false verdict, so it looks at a few counts fixed in advance, which share the risk.
func (r Rule) compare(reference, candidate side) (Comparison, error) {
	var early []int
	for runs := firstLook; runs < r.MaxRuns; runs += runs / 2 {
		early = append(early, runs)
	}
	order := []*side{&reference, &candidate}
	for runs := 1; ; runs++ {
		for _, next := range order {
			if next.sample == nil {
				continue
			}
			value, err := next.sample()
			if err != nil {
				return Comparison{}, err
			}
			next.samples = append(next.samples, value)
		}
		slices.Reverse(order) // so that neither drift nor going first favours one side

		if runs >= r.MaxRuns {
			return r.look(reference, candidate, r.finalRisk(), finalOutliers), nil
		}
		if slices.Contains(early, runs) {
			if seen := r.look(reference, candidate, r.finalRisk()/float64(len(early)), earlyOutliers); seen.Verdict != TooNoisy {
				return seen, nil
			}
		}
	}
}

// finalRisk is half of one bound's risk when early looks share the other half.
func (r Rule) finalRisk() float64 {
	if r.MaxRuns > firstLook {
		return (1 - confidence) / 4
	}
	return (1 - confidence) / 2
}

// record takes every run that is allowed, since all later verdicts rest on them. Comparing them
// with themselves shows how small a change they could reveal.
func (r Rule) record(sample sampler) (Comparison, error) {
	var taken side
	for range r.MaxRuns {
		value, err := sample()
		if err != nil {
			return Comparison{}, err
		}
		taken.samples = append(taken.samples, value)
	}
	seen := r.look(taken, taken, r.finalRisk(), finalOutliers)
	if seen.Verdict == TooNoisy && seen.Candidate.hasOneMode(finalOutliers) {
		seen.Reason = fmt.Sprintf("these runs could not tell a change under %s from none; raise --max-runs or --threshold", percent(seen.Change.High))
		if 1+seen.Change.High < r.modeGap() {
			seen.Verdict = Pass // they still show a large regression
		}
	}
	seen.Change, seen.Reference = nil, nil
	return seen, nil
}

func (r Rule) look(reference, candidate side, risk, outliers float64) Comparison {
	low, middle, high, ok := ratioInterval(reference.samples, candidate.samples, risk)
	if !ok {
		return Comparison{Verdict: TooNoisy, Reason: "too few runs"}
	}
	before, after := describe(reference.samples, r.modeGap()), describe(candidate.samples, r.modeGap())
	seen := Comparison{
		Verdict: r.judge(low, high), Change: &Change{middle - 1, low - 1, high - 1, confidence}, Reference: &before, Candidate: &after,
	}
	referenceOutliers := outliers
	if reference.sample == nil {
		referenceOutliers = finalOutliers // a baseline gets no more runs
	}
	if !before.hasOneMode(referenceOutliers) || !after.hasOneMode(outliers) {
		// A median speaks for one mode only, so the verdict must hold whichever modes are compared.
		// Even then an early pass is unsafe: the other side may not have shown its slow mode yet.
		beforeLow, beforeHigh := before.bulk(referenceOutliers)
		afterLow, afterHigh := after.bulk(outliers)
		decided := seen.Verdict == Regression || seen.Verdict == Pass && outliers == finalOutliers
		if !decided || r.judge(afterLow/beforeHigh, afterHigh/beforeLow) != seen.Verdict {
			seen.Verdict = TooNoisy
			seen.Reason = "the runs fall into separate modes; look for uninitialised inputs, autotuning or changing clocks"
		}
	} else if seen.Verdict == TooNoisy {
		seen.Reason = "the interval spans the threshold; raise --max-runs or --threshold, or steady the command"
	}
	return seen
}

// modeGap is the ratio between neighbouring samples that parts two modes. It is wide enough not to
// take a coarse clock's steps, or differences that the threshold allows, for modes.
func (r Rule) modeGap() float64 { return max(1.25, 1+2*r.Threshold) }

// judge gives the verdict that holds for every ratio from low to high.
func (r Rule) judge(low, high float64) Verdict {
	best, worst := low-1, high-1
	if r.HigherIsBetter {
		best, worst = 1-high, 1-low
	}
	switch {
	case worst <= r.Threshold+rounding:
		return Pass
	case best > r.Threshold+rounding:
		return Regression
	}
	return TooNoisy
}
