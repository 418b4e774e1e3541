package result

import "slices"

// Resource is what a skipped case had too little of.
type Resource string

// The resources that a lease limits.
const (
	Devices Resource = "devices"
	Memory  Resource = "memory"
)

// Shortfall is a case that skipped itself for want of devices or memory.
type Shortfall struct {
	// Case is empty when only the test's output told of the skip.
	Case   string   `json:"case,omitempty"`
	Reason string   `json:"reason"`
	Of     Resource `json:"of"`
}

// NeededWholePool reports whether the test was run again because its share of the pool made cases skip.
func (t Test) NeededWholePool() bool {
	return slices.ContainsFunc(t.Attempts, func(a Attempt) bool { return a.TooNarrow })
}

// Shortfalls returns the skips that the test's result still has, because the pool itself is too small.
func (t Test) Shortfalls() (all []Shortfall) {
	for _, attempt := range t.Attempts {
		if !attempt.TooNarrow {
			all = append(all, attempt.Shortfalls...)
		}
	}
	return all
}
