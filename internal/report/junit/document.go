// Package junit reads the JUnit XML that test frameworks write, however damaged, and writes the
// one dialect that Bazel, Jenkins, GitLab and the GitHub actions all read.
package junit

import "slices"

// Document is one JUnit file.
type Document struct {
	Name string
	// Comment is one line of our own, without "--", that is written before the root element.
	Comment string
	// Suites is for making a document. One that was read may have packed its earlier suites away,
	// so use All to see them.
	Suites []Suite

	blocks []block
	// unpacked is the size of those Suites that were read.
	unpacked int
}

// Suite is a flat list of cases. Readers skip nested suites, so there are none.
type Suite struct {
	Name, Timestamp, Hostname, File string
	Seconds                         float64
	Properties                      []Property
	Cases                           []Case
	Stdout, Stderr                  string
}

// Property is a fact about a suite. The schema allows none on a case.
type Property struct{ Name, Value string }

// Case is one test case. It passed if it has no failure, error or skipped outcome.
type Case struct {
	Name, Classname string
	Seconds         float64
	Outcomes        []Outcome
	Stdout, Stderr  string
}

// Kind is the name of an outcome's element.
type Kind string

// The kinds of outcome. The last two are earlier attempts at a case that ended by passing or failing.
const (
	Failure      Kind = "failure"
	Error        Kind = "error"
	Skipped      Kind = "skipped"
	FlakyFailure Kind = "flakyFailure"
	RerunFailure Kind = "rerunFailure"
)

func (k Kind) isRetry() bool { return k == FlakyFailure || k == RerunFailure }

// Outcome is something other than a pass that happened to a case.
type Outcome struct {
	Kind                Kind
	Type, Message, Text string
	// Stdout and Stderr belong to earlier attempts only.
	Stdout, Stderr string
}

// Has reports whether the case has an outcome of the kind.
func (c Case) Has(kind Kind) bool {
	return slices.ContainsFunc(c.Outcomes, func(o Outcome) bool { return o.Kind == kind })
}

// Failed reports whether the case ended in a failure or an error.
func (c Case) Failed() bool { return c.Has(Failure) || c.Has(Error) }

func (c Case) fullName() string {
	if c.Classname == "" {
		return c.Name
	}
	return c.Classname + "." + c.Name
}

// Property returns the value of the suite's first property of that name, or "".
func (s Suite) Property(name string) string {
	for _, property := range s.Properties {
		if property.Name == name {
			return property.Value
		}
	}
	return ""
}

// Failed reports whether any of the suite's cases failed.
func (s Suite) Failed() bool { return slices.ContainsFunc(s.Cases, Case.Failed) }
