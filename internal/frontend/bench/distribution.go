package bench

import "slices"

// Distribution describes one side's samples. Times are in seconds.
type Distribution struct {
	// Samples are in the order they were taken.
	Samples []float64 `json:"samples"`
	Min     float64   `json:"min"`
	Median  float64   `json:"median"`
	Max     float64   `json:"max"`
	// Modes are the groups that wide gaps divide the samples into, smallest value first.
	Modes []Mode `json:"modes"`
}

// Mode is a group of samples that lie close together.
type Mode struct {
	Median float64 `json:"median"`
	Runs   int     `json:"runs"`
}

// describe starts a new mode wherever a sample is over gap times the next smaller one.
func describe(samples []float64, gap float64) Distribution {
	sorted := slices.Sorted(slices.Values(samples))
	d := Distribution{Samples: samples, Min: sorted[0], Median: median(sorted), Max: sorted[len(sorted)-1]}
	start := 0
	for end := 1; end <= len(sorted); end++ {
		if end == len(sorted) || sorted[end] > sorted[end-1]*gap {
			d.Modes = append(d.Modes, Mode{median(sorted[start:end]), end - start})
			start = end
		}
	}
	return d
}

// hasOneMode reports whether no more than a share of the samples lie outside the largest mode.
func (d Distribution) hasOneMode(share float64) bool {
	largest := slices.MaxFunc(d.Modes, func(a, b Mode) int { return a.Runs - b.Runs })
	return len(d.Samples)-largest.Runs <= d.count(share)
}

// bulk returns the range of the samples without that share of them at each end.
func (d Distribution) bulk(share float64) (low, high float64) {
	sorted := slices.Sorted(slices.Values(d.Samples))
	return sorted[d.count(share)], sorted[len(sorted)-1-d.count(share)]
}

func (d Distribution) count(share float64) int { return int(share*float64(len(d.Samples)) + rounding) }
