package junit

import (
	"bufio"
	"cmp"
	"io"
	"strconv"
	"strings"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/result"
)

// Longer text is cut in the middle. Readers built on libxml2 refuse a text node near 10 MB.
const (
	maxText      = 1 << 20
	maxAttribute = 16 << 10
)

const declaration = `<?xml version="1.0" encoding="UTF-8"?>` + "\n"

// WriteFile replaces path with the document, by rename.
func (d Document) WriteFile(path string) error {
	return atomicfile.Write(path, 0o666, d.Write)
}

// Write writes the document as valid XML, whatever bytes it holds.
func (d Document) Write(out io.Writer) error {
	w := writer{bufio.NewWriter(out)}
	w.raw(declaration)
	if d.Comment != "" {
		w.raw(commentStart, d.Comment, commentEnd)
	}
	w.raw("<testsuites")
	w.optional("name", d.Name)
	w.totals(d.totals())
	w.raw(">\n")
	for suite := range d.All() {
		w.suite(suite)
		if _, err := w.out.Write(nil); err != nil {
			return err
		}
	}
	w.raw("</testsuites>\n")
	return w.out.Flush()
}

// AsWritten returns a name or a property's value as Parse will find it after Write.
func AsWritten(value string) string {
	return result.CutMiddle(CleanText(result.CutMiddle(value, maxAttribute)), maxAttribute)
}

// totals puts each case under one heading at most.
type totals struct {
	tests, failures, errors, skipped int
	seconds                          float64
}

func (n *totals) add(other totals) {
	*n = totals{n.tests + other.tests, n.failures + other.failures, n.errors + other.errors, n.skipped + other.skipped, n.seconds + other.seconds}
}

func (n *totals) addSuites(suites []Suite) {
	for _, suite := range suites {
		n.seconds += saneSeconds(suite.Seconds)
		for _, c := range suite.Cases {
			switch n.tests++; {
			case c.Has(Failure):
				n.failures++
			case c.Has(Error):
				n.errors++
			case c.Has(Skipped):
				n.skipped++
			}
		}
	}
}

// writer is used in place of encoding/xml, whose reflection would cost every wrapped test time.
type writer struct{ out *bufio.Writer }

func (w writer) suite(suite Suite) {
	var n totals
	n.addSuites([]Suite{suite})
	w.raw("  <testsuite")
	w.attribute("name", suite.Name)
	w.totals(n)
	w.attribute("skipped", strconv.Itoa(n.skipped))
	w.optional("timestamp", suite.Timestamp)
	w.optional("hostname", suite.Hostname)
	w.optional("file", suite.File)
	w.raw(">\n")
	if len(suite.Properties) > 0 {
		w.raw("    <properties>\n")
		for _, property := range suite.Properties {
			w.raw("      <property")
			w.attribute("name", property.Name)
			w.attribute("value", property.Value)
			w.raw("/>\n")
		}
		w.raw("    </properties>\n")
	}
	for _, c := range suite.Cases {
		w.testCase(c)
	}
	w.output("    ", suite.Stdout, suite.Stderr)
	w.raw("  </testsuite>\n")
}

func (w writer) testCase(c Case) {
	w.raw("    <testcase")
	w.attribute("name", c.Name)
	w.attribute("classname", c.Classname)
	w.seconds(c.Seconds)
	if len(c.Outcomes) == 0 && c.Stdout == "" && c.Stderr == "" {
		w.raw("/>\n")
		return
	}
	w.raw(">\n")
	for _, outcome := range c.Outcomes {
		w.outcome(outcome)
	}
	w.output("      ", c.Stdout, c.Stderr)
	w.raw("    </testcase>\n")
}

func (w writer) outcome(outcome Outcome) {
	w.raw("      <", string(outcome.Kind))
	if outcome.Kind.isRetry() {
		w.attribute("type", cmp.Or(outcome.Type, string(Failure)))
		w.attribute("message", outcome.Message)
		w.raw(">\n")
		w.element("        ", "stackTrace", cmp.Or(outcome.Text, outcome.Message, string(Failure)))
		w.output("        ", outcome.Stdout, outcome.Stderr)
		w.raw("      ")
	} else {
		w.optional("type", outcome.Type)
		w.optional("message", outcome.Message)
		w.raw(">")
		w.escape(outcome.Text, maxText, "&<>\r")
	}
	w.raw("</", string(outcome.Kind), ">\n")
}

func (w writer) output(indent, stdout, stderr string) {
	w.element(indent, "system-out", stdout)
	w.element(indent, "system-err", stderr)
}

func (w writer) element(indent, name, text string) {
	if text != "" {
		w.raw(indent, "<", name, ">")
		w.escape(text, maxText, "&<>\r")
		w.raw("</", name, ">\n")
	}
}

func (w writer) totals(n totals) {
	w.attribute("tests", strconv.Itoa(n.tests))
	w.attribute("failures", strconv.Itoa(n.failures))
	w.attribute("errors", strconv.Itoa(n.errors))
	w.seconds(n.seconds)
}

// seconds always has a point: Bazel reads a whole number as milliseconds.
func (w writer) seconds(seconds float64) { w.attribute("time", formatSeconds(seconds)) }

func formatSeconds(seconds float64) string {
	return strconv.FormatFloat(saneSeconds(seconds), 'f', 3, 64)
}

// saneSeconds turns what cannot be a test's time, NaN included, into 0.
func saneSeconds(seconds float64) float64 {
	if seconds > 0 && seconds < 1e9 {
		return seconds
	}
	return 0
}

func (w writer) optional(name, value string) {
	if value != "" {
		w.attribute(name, value)
	}
}

func (w writer) attribute(name, value string) {
	w.raw(" ", name, `="`)
	w.escape(value, maxAttribute, "&<>\r\n\t\"")
	w.raw(`"`)
}

func (w writer) escape(text string, limit int, special string) {
	text = CleanText(result.CutMiddle(text, limit))
	for {
		i := strings.IndexAny(text, special)
		if i < 0 {
			w.raw(text)
			return
		}
		w.raw(text[:i], entity(text[i]))
		text = text[i+1:]
	}
}

func entity(character byte) string {
	switch character {
	case '&':
		return "&amp;"
	case '<':
		return "&lt;"
	case '>':
		return "&gt;"
	case '"':
		return "&quot;"
	}
	return "&#" + strconv.Itoa(int(character)) + ";"
}

func (w writer) raw(parts ...string) {
	for _, part := range parts {
		_, _ = w.out.WriteString(part) // Flush reports the first error
	}
}
