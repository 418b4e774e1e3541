package ctest

import (
	_ "embed"
	"fmt"
	"math"
	"strings"
)

//go:embed relay.cmake
var relayCode string

const (
	// noTimeout is in seconds. ctest ignores a TIMEOUT of 1e7 or more, and applies its default.
	noTimeout = 9e6
	// timeoutLine and skipLine begin the lines with which a relay makes ctest time a test out or skip it.
	timeoutLine = "gpushard: this test timed out"
	skipLine    = "gpushard: this test is skipped"
	// timeoutDelay is the seconds that ctest has to read a test's output after timeoutLine.
	timeoutDelay = 1.0
)

// streams reports whether a test's output goes to ctest as it comes. Otherwise ctest is given only
// that of the attempt which counts, so that no regular expression can match an earlier one's.
func (p *plan) streams(t *test) bool { return p.verbose && !t.readsOutput() }

// testfile returns the CTestTestfile.cmake that reads the build folder's, with a relay for each test.
func (p *plan) testfile(program, socket string, onTrial bool) string {
	var code strings.Builder
	set := func(name, value string) { fmt.Fprintf(&code, "set(%s %s)\n", quote("_gpushard_"+name), quote(value)) }
	set("relay", program)
	set("socket", socket)
	set("word", relayWord)
	set("discovery_word", discoveryWord)
	ours, found := map[string]bool{}, map[string]bool{}
	for _, queued := range p.queued {
		t := p.tests[queued.Index]
		// A test that runs before this one may yet build its program.
		ours[t.Name], found[t.Name] = true, found[t.Name] || len(t.Command) > 0 || len(t.Depends) > 0
	}
	for _, t := range p.tests {
		if !ours[t.Name] {
			set("other_"+t.Name, "1")
		} else if !found[t.Name] {
			set("missing_"+t.Name, "1")
		}
	}
	fmt.Fprintf(&code, "%ssubdirs(%s)\n", relayCode, quote(p.dir))

	longest := 0.0
	for _, queued := range p.suite.Order() {
		if !math.IsInf(queued.Seconds, 1) {
			longest = max(longest, queued.Seconds)
		}
	}
	for _, queued := range p.queued {
		t, properties := p.tests[queued.Index], ""
		if !p.options.KeepOrder && longest > 0 { // ctest starts the costliest first
			properties += fmt.Sprintf(" COST %f", min(queued.Seconds, 2*longest))
		}
		if p.timeoutOf(t) > 0 || queued.Needs.Timeout > 0 || t.AfterMatch != nil {
			properties += p.timeoutProperties(t)
		}
		if onTrial {
			properties += " SKIP_REGULAR_EXPRESSION " + quote("^"+skipLine)
		}
		if properties != "" {
			fmt.Fprintf(&code, "set_tests_properties(%s PROPERTIES%s)\n", quote(t.Name), properties)
		}
	}
	return code.String()
}

// timeoutProperties stop ctest's clock, which would count the wait for a lease, until the relay prints timeoutLine.
func (p *plan) timeoutProperties(t *test) string {
	delay, pattern := timeoutDelay, timeoutLine
	if t.AfterMatch != nil { // a test has one such time for all its patterns
		delay = t.AfterMatch.Timeout
	}
	if !p.streams(t) { // ctest searches all the output after each line, unless the pattern is anchored
		pattern = "^" + pattern
	}
	return fmt.Sprintf(" TIMEOUT %.0f TIMEOUT_AFTER_MATCH %s", noTimeout, quote(fmt.Sprintf("%f;%s", delay, pattern)))
}

// quote returns text as one argument in CMake's language.
func quote(text string) string {
	bar := "="
	for strings.Contains(text, "]"+bar) {
		bar += "="
	}
	return "[" + bar + "[" + text + "]" + bar + "]"
}
