package bench

import (
	"math"
	"slices"
)

// ratioInterval estimates by what factor candidate exceeds reference: the median of all pairwise
// ratios (Hodges and Lehmann), within the bounds that the Mann-Whitney test gives. Each bound is
// wrong with probability at most risk, whatever the shape of the noise. ok is false when there are
// too few samples for that.
func ratioInterval(reference, candidate []float64, risk float64) (low, middle, high float64, ok bool) {
	ratios := make([]float64, 0, len(reference)*len(candidate))
	for _, r := range reference {
		for _, c := range candidate {
			ratios = append(ratios, c/r)
		}
	}
	slices.Sort(ratios)
	trim := criticalU(len(reference), len(candidate), risk)
	if trim < 0 {
		return 0, 0, 0, false
	}
	return ratios[trim], median(ratios), ratios[len(ratios)-1-trim], true
}

// criticalU returns the largest u with P(U <= u) <= risk for samples of m and n, or -1.
func criticalU(m, n int, risk float64) int {
	const exactUpTo = 20
	m, n = min(m, n), max(m, n)
	if m > exactUpTo {
		// U has lighter tails than the normal curve, so this errs on the safe side.
		deviation := math.Sqrt(float64(m*n*(m+n+1)) / 12)
		return int(math.Floor(float64(m*n)/2 - 0.5 - deviation*math.Sqrt2*math.Erfcinv(2*risk)))
	}
	// The orderings with U = u are counted by the coefficient of q^u in the product over i of
	// (1 - q^(n+i)) / (1 - q^i).
	counts, total := make([]float64, m*n/2+1), 1.0
	counts[0] = 1
	for i := 1; i <= m; i++ {
		for u := len(counts) - 1; u >= n+i; u-- {
			counts[u] -= counts[u-n-i]
		}
		for u := i; u < len(counts); u++ {
			counts[u] += counts[u-i]
		}
		total *= float64(n+i) / float64(i)
	}
	tail := 0.0
	for u, count := range counts {
		if tail += count / total; tail > risk {
			return u - 1
		}
	}
	return len(counts) - 1
}

func median(sorted []float64) float64 {
	return sorted[(len(sorted)-1)/2]/2 + sorted[len(sorted)/2]/2
}
