package bench

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Verdict is the answer of a benchmark.
type Verdict string

// The verdicts. Errored means that there was nothing to judge, and New that a benchmark of a suite
// has nothing to be compared with.
const (
	Pass       Verdict = "pass"
	Regression Verdict = "regression"
	TooNoisy   Verdict = "too_noisy"
	Errored    Verdict = "error"
	New        Verdict = "new"
)

// The values of --max-runs. With fewer runs no ordering of the samples is unlikely enough.
const (
	FewestRuns     = 5
	DefaultMaxRuns = 40
	MostRuns       = 1000
)

const (
	// confidence is that of the intervals, over all the looks and all the benchmarks of a series together.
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

	// comparisons is how many benchmarks share the risk of a wrong verdict.
	comparisons int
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

// side is the samples of one command.
type side struct {
	samples []float64
	// recorded marks a baseline's samples, which get no more.
	recorded bool
}

// decide is asked after each run, and reports whether the verdict is clear. Looking every time would
// multiply the chance of a false verdict, so it looks at a few counts fixed in advance, which share the risk.
func (r Rule) decide(reference, candidate side) (Comparison, bool) {
	runs := len(candidate.samples)
	if runs >= r.MaxRuns {
		return r.look(reference, candidate, r.finalRisk(), finalOutliers), true
	}
	looks, due := 0, false
	for count := firstLook; count < r.MaxRuns; count += count / 2 {
		looks, due = looks+1, due || count == runs
	}
	if !due {
		return Comparison{}, false
	}
	seen := r.look(reference, candidate, r.finalRisk()/float64(looks), earlyOutliers)
	return seen, seen.Verdict != TooNoisy
}

// withEnoughRuns raises MaxRuns until some ordering of the samples is unlikely enough for a verdict.
// recorded is the size of the baseline, or 0 if both sides run.
func (r Rule) withEnoughRuns(recorded int) Rule {
	for r.MaxRuns < MostRuns && criticalU(cmp.Or(recorded, r.MaxRuns), r.MaxRuns, r.finalRisk()) < 0 {
		r.MaxRuns++
	}
	return r
}

// finalRisk is half of one bound's risk when early looks share the other half.
func (r Rule) finalRisk() float64 {
	risk := (1 - confidence) / 2 / float64(max(r.comparisons, 1))
	if r.MaxRuns > firstLook {
		return risk / 2
	}
	return risk
}

// assess compares a new baseline's samples with themselves, which shows how small a change they could reveal.
func (r Rule) assess(taken side) Comparison {
	seen := r.look(taken, taken, r.finalRisk(), finalOutliers)
	if seen.Verdict == TooNoisy && seen.Candidate.hasOneMode(finalOutliers) {
		seen.Reason = fmt.Sprintf("these runs could not tell a change under %s from none; raise --max-runs or --threshold", percent(seen.Change.High))
		if 1+seen.Change.High < r.modeGap() {
			seen.Verdict = Pass // they still show a large regression
		}
	}
	seen.Change, seen.Reference = nil, nil
	return seen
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
	if reference.recorded {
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
