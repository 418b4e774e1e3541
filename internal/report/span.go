package report

import (
	"fmt"
	"slices"
	"time"
)

// span is a stretch of time. One with an unknown end, or that ends before it starts, has no length.
type span struct{ start, end time.Time }

func (s span) length() time.Duration {
	if s.start.IsZero() || s.end.IsZero() {
		return 0
	}
	return max(0, s.end.Sub(s.start))
}

// union returns the time that at least one of the spans covers. It sorts them.
func union(spans []span) time.Duration {
	slices.SortFunc(spans, func(a, b span) int { return a.start.Compare(b.start) })
	var total time.Duration
	var covered time.Time
	for _, s := range spans {
		if s.length() > 0 {
			total += span{later(s.start, covered), s.end}.length()
			covered = later(covered, s.end)
		}
	}
	return total
}

// earlier passes over a zero time, which means unknown.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func seconds(d time.Duration) float64 {
	return float64(d.Round(time.Millisecond).Milliseconds()) / 1000
}

func formatSeconds(seconds float64) string {
	whole := int(seconds + 0.5)
	switch {
	case seconds < 59.95:
		return fmt.Sprintf("%.1fs", seconds)
	case whole < 3600:
		return fmt.Sprintf("%dm%02ds", whole/60, whole%60)
	}
	return fmt.Sprintf("%dh%02dm", whole/3600, whole/60%60)
}
