package bench

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

var defaultRule = Rule{Threshold: 0.05, MaxRuns: DefaultMaxRuns}

// A program is a random time in milliseconds.
type program func(*rand.Rand) float64

func normal(noise float64) program {
	return func(r *rand.Rand) float64 { return 12 * (1 + noise*r.NormFloat64()) }
}

func skewed(noise float64) program {
	return func(r *rand.Rand) float64 { return 12 * (1 + noise*r.ExpFloat64()) }
}

// sometimes is factor times slower in a share of its runs.
func (p program) sometimes(share, factor float64) program {
	return func(r *rand.Rand) float64 {
		if r.Float64() < share {
			return p(r) * factor
		}
		return p(r)
	}
}

func (p program) times(factor float64) program { return p.sometimes(1, factor) }

// samplerOf stands for a command that reports one benchmark for each function.
func samplerOf(next ...func() float64) sampler {
	readings := make([]reading, len(next))
	for i := range readings {
		readings[i].Benchmark = strconv.Itoa(i)
	}
	return func() ([]reading, error) {
		for i := range next {
			readings[i].Value.Number = next[i]()
		}
		return readings, nil
	}
}

func compare(rule Rule, reference, candidate func() float64) Comparison {
	g := newGate(rule, false, nil)
	_ = g.compare(samplerOf(reference), samplerOf(candidate))
	return g.benchmarks[0].Comparison
}

// simulateSeries goes through the code that real series use, early stopping included. Each series
// has a baseline of its own, kept even if --update would have refused it.
func simulateSeries(random *rand.Rand, rule Rule, interleaved bool, before, after []program) []*Benchmark {
	sample := func(programs []program) sampler {
		var next []func() float64
		for _, p := range programs {
			next = append(next, func() float64 { return p(random) })
		}
		return samplerOf(next...)
	}
	g, reference := newGate(rule, false, nil), sample(before)
	if !interleaved {
		_ = g.record(reference)
		var entries []baseline
		for _, b := range g.benchmarks {
			entries = append(entries, baseline{baselineKey: baselineKey{ID: b.ID}, Samples: b.candidate.samples})
		}
		g, reference = newGate(rule, false, entries), nil
	}
	_ = g.compare(reference, sample(after))
	return g.benchmarks
}

// simulate returns the share of trials with a verdict, and the mean number of runs.
func simulate(rule Rule, interleaved bool, before, after program, verdict Verdict) (share, runs float64) {
	const trials = 1000
	random := rand.New(rand.NewPCG(1, 2))
	for range trials {
		seen := simulateSeries(random, rule, interleaved, []program{before}, []program{after})[0]
		if runs += float64(len(seen.Candidate.Samples)); seen.Verdict == verdict {
			share++
		}
	}
	return share / trials, runs / trials
}

func TestAHundredBenchmarksInSimulation(t *testing.T) {
	const trials = 200
	equal := slices.Repeat([]program{normal(0.02)}, 100)
	oneSlower := slices.Concat([]program{equal[0].times(1.1)}, equal[1:])
	for _, test := range []struct {
		name        string
		rule        Rule
		after       []program
		watched     int // how many of the first benchmarks count
		least, most float64
	}{
		{"equal", defaultRule, equal, 100, 0, 0.01},
		{"equal with no threshold", Rule{MaxRuns: 15}, equal, 100, 0, 0.01},
		{"one is 10% slower", defaultRule, oneSlower, 1, 0.95, 1},
	} {
		for mode, interleaved := range map[string]bool{"against": true, "baseline": false} {
			random, found := rand.New(rand.NewPCG(1, 2)), 0.0
			for range trials {
				judged := simulateSeries(random, test.rule, interleaved, equal, test.after)
				if slices.ContainsFunc(judged[:test.watched], func(b *Benchmark) bool { return b.Verdict == Regression }) {
					found++
				}
			}
			t.Logf("%s, %s: a regression in %.1f%% of series", test.name, mode, 100*found/trials)
			if share := found / trials; share < test.least || share > test.most {
				t.Errorf("%s, %s: the share must be from %v to %v", test.name, mode, test.least, test.most)
			}
		}
	}
}

func TestVerdictRatesInSimulation(t *testing.T) {
	quiet, twoModes := normal(0.02), normal(0.02).sometimes(0.5, 50)
	outliers, threeInTen := quiet.sometimes(0.05, 3), quiet.sometimes(0.3, 50)
	anywhere := program(func(r *rand.Rand) float64 { return 12 + 588*r.Float64() })
	coarse := program(func(r *rand.Rand) float64 { return math.Round(quiet(r)) })
	noThreshold, fewRuns := Rule{MaxRuns: DefaultMaxRuns}, Rule{MaxRuns: FewestRuns}
	for _, test := range []struct {
		name          string
		rule          Rule
		before, after program
		verdict       Verdict
		least, most   float64
	}{
		{"equal", defaultRule, quiet, quiet, Regression, 0, 0.01},
		{"equal and noisy", defaultRule, normal(0.15), normal(0.15), Regression, 0, 0.01},
		{"equal with no threshold", noThreshold, quiet, quiet, Regression, 0, 0.01},
		{"equal with few runs", fewRuns, quiet, quiet, Regression, 0, 0.01},
		{"equal and skewed", noThreshold, skewed(0.3), skewed(0.3), Regression, 0, 0.01},
		{"equal with outliers", noThreshold, outliers, outliers, Regression, 0, 0.01},
		{"equal on a coarse clock", noThreshold, coarse, coarse, Regression, 0, 0.01},
		{"just over the threshold", defaultRule, quiet, quiet.times(1.0501), Pass, 0, 0.01},
		{"equal passes", defaultRule, quiet, quiet, Pass, 0.99, 1},
		{"outliers pass", defaultRule, outliers, outliers, Pass, 0.95, 1},
		{"10% slower", defaultRule, quiet, quiet.times(1.1), Regression, 0.95, 1},
		{"10% slower and skewed", defaultRule, skewed(0.02), skewed(0.02).times(1.1), Regression, 0.95, 1},
		{"10% slower with outliers", defaultRule, outliers, outliers.times(1.1), Regression, 0.95, 1},
		{"12 or 600 ms", defaultRule, twoModes, twoModes, TooNoisy, 0.99, 1},
		{"12 or 600 ms, unevenly", defaultRule, threeInTen, threeInTen, TooNoisy, 0.98, 1},
		{"12 or 600 ms against a steady 12", defaultRule, quiet, twoModes, TooNoisy, 0.99, 1},
		{"12 to 600 ms", defaultRule, anywhere, anywhere, TooNoisy, 0.98, 1},
		{"slower in both modes", defaultRule, quiet, twoModes.times(2), Regression, 0.99, 1},
	} {
		for mode, interleaved := range map[string]bool{"against": true, "baseline": false} {
			t.Run(test.name+"/"+mode, func(t *testing.T) {
				share, runs := simulate(test.rule, interleaved, test.before, test.after, test.verdict)
				t.Logf("%s in %.1f%% of trials, after %.1f runs on average", test.verdict, 100*share, runs)
				if share < test.least || share > test.most {
					t.Errorf("the share must be from %v to %v", test.least, test.most)
				}
			})
		}
	}
}

func constant(value float64) func() float64 { return func() float64 { return value } }

func TestIdenticalSamples(t *testing.T) {
	throughput := Rule{Threshold: 0.05, MaxRuns: DefaultMaxRuns, HigherIsBetter: true}
	for _, test := range []struct {
		rule  Rule
		after float64
		want  Verdict
	}{
		{defaultRule, 10, Pass},
		{defaultRule, 10.5, Pass},
		{defaultRule, 10.51, Regression},
		{defaultRule, 1, Pass},
		{Rule{MaxRuns: FewestRuns}, 10, Pass},
		{Rule{MaxRuns: MostRuns}, 11, Regression},
		{throughput, 20, Pass},
		{throughput, 9.5, Pass},
		{throughput, 9.4, Regression},
	} {
		seen := compare(test.rule, constant(10), constant(test.after))
		if runs := len(seen.Candidate.Samples); seen.Verdict != test.want || runs > firstLook {
			t.Errorf("%+v, 10 to %v: %s after %d runs, want %s at the first look", test.rule, test.after, seen.Verdict, runs, test.want)
		}
	}
}

func TestRecordingJudgesTheNoise(t *testing.T) {
	for _, test := range []struct {
		step  float64
		want  Verdict
		warns bool
	}{{1.001, Pass, false}, {1.03, Pass, true}, {1.2, TooNoisy, true}} {
		value := 1.0
		g := newGate(Rule{Threshold: 0.05, MaxRuns: FewestRuns}, false, nil)
		_ = g.record(samplerOf(func() float64 { value *= test.step; return value }))
		seen := g.benchmarks[0]
		if seen.Verdict != test.want || (seen.Reason != "") != test.warns {
			t.Errorf("steps of %v: %s (%s)", test.step, seen.Verdict, seen.Reason)
		}
	}
}

func TestDriftFavoursNeitherSide(t *testing.T) {
	heat := 10.0
	warming := func() float64 { heat *= 1.06; return heat }
	if seen := compare(defaultRule, warming, warming); seen.Verdict == Regression || math.Abs(seen.Change.Estimate) > 0.01 {
		t.Errorf("%s, with a change of %v", seen.Verdict, seen.Change.Estimate)
	}
}

func TestCriticalUAgreesWithCounting(t *testing.T) {
	const m, n = 6, 9
	var all []int // U for each way to place m samples among m+n
	var place func(left, above, u int)
	place = func(left, above, u int) {
		if left == 0 {
			all = append(all, u)
			return
		}
		for next := above; next <= n; next++ {
			place(left-1, next, u+next)
		}
	}
	place(m, 0, 0)
	slices.Sort(all)
	for _, risk := range []float64{0.0001, 0.001, 0.005, 0.05, 0.3} {
		if got, want := criticalU(m, n, risk), all[int(risk*float64(len(all)))]-1; got != want {
			t.Errorf("risk %v: got %d, want %d", risk, got, want)
		}
	}
}

func TestParseThreshold(t *testing.T) {
	for text, want := range map[string]float64{"5%": 0.05, " 2.5 %": 0.025, "0.05": 0.05, "0": 0, "200%": 2} {
		if got, err := ParseThreshold(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "%", "5", "0.5", "-1%", "NaN%", "inf%", "5ms"} {
		if _, err := ParseThreshold(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
