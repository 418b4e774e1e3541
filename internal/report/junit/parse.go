package junit

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gpushard/internal/result"
)

const maxNesting = 64

// Parse reads any framework's JUnit XML. Nested suites are flattened and empty ones dropped.
// With an error it still returns the cases that are complete.
func Parse(data []byte) ([]Suite, error) {
	text := readable(data)
	suites, err := parse(text, true)
	if err != nil {
		// A lax reading gets past a bare "&", but also past lost end tags, so it is still damage.
		suites, _ = parse(text, false)
	}
	return suites, err
}

func parse(text string, strict bool) ([]Suite, error) {
	p := parser{decoder: xml.NewDecoder(strings.NewReader(text))}
	p.decoder.Strict = strict
	p.decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	found := false
	p.children(nil, func(root xml.StartElement) {
		if name := root.Name.Local; name == "testsuites" || name == "testsuite" {
			found = true
			p.suite(root, nil, 0)
		} else {
			p.err = fmt.Errorf("the root element is <%s>, not <testsuites> or <testsuite>", result.CutMiddle(name, 0))
		}
	})
	if errors.Is(p.err, io.EOF) {
		if p.err = nil; !found {
			p.err = errors.New("it has no <testsuites> or <testsuite> element")
		}
	}
	var suites []Suite
	for _, suite := range p.suites {
		if len(suite.Cases) > 0 {
			suites = append(suites, *suite)
		}
	}
	return suites, p.err
}

// parser stops at its first error, after which every method returns at once.
type parser struct {
	decoder *xml.Decoder
	suites  []*Suite
	err     error
}

// children reads to the end of the current element. visit must read each child to its end.
func (p *parser) children(text *strings.Builder, visit func(xml.StartElement)) {
	for p.err == nil {
		var token xml.Token
		token, p.err = p.decoder.Token()
		switch token := token.(type) {
		case xml.StartElement:
			visit(token)
		case xml.CharData:
			if text != nil {
				text.Write(token)
			}
		case xml.EndElement:
			return
		}
	}
}

// text reads the current element as text, whatever it holds.
func (p *parser) text() string {
	var text strings.Builder
	depth := 0
	var descend func(xml.StartElement)
	descend = func(xml.StartElement) {
		if depth++; depth > maxNesting {
			p.err = errTooDeep()
		}
		p.children(&text, descend)
		depth--
	}
	p.children(&text, descend)
	return result.CutMiddle(text.String(), maxText)
}

func errTooDeep() error { return fmt.Errorf("elements are nested more than %d deep", maxNesting) }

// suite reads a <testsuite>, or a <testsuites>, whose name is not passed on to those inside it.
func (p *parser) suite(start xml.StartElement, parent *Suite, depth int) {
	if depth > maxNesting {
		p.err = errTooDeep()
		return
	}
	suite := &Suite{
		Name: attribute(start, "name"), Timestamp: attribute(start, "timestamp"),
		Hostname: attribute(start, "hostname"), File: attribute(start, "file"),
		Seconds:    parseSeconds(attribute(start, "time")),
		Properties: otherAttributes(start, "", "hostname", "file", "tests", "failures", "errors", "skipped", "disabled"),
	}
	if parent != nil && parent.Name != "" {
		suite.Name = result.CutMiddle(parent.Name+"/"+suite.Name, maxAttribute)
	}
	p.suites = append(p.suites, suite)
	firstInner := len(p.suites)
	named := suite
	if start.Name.Local == "testsuites" {
		named = parent
	}
	p.children(nil, func(child xml.StartElement) {
		switch child.Name.Local {
		case "testsuite", "testsuites":
			p.suite(child, named, depth+1)
		case "testcase":
			p.testCase(child, suite)
		case "properties":
			suite.Properties = append(suite.Properties, p.properties("")...)
		case "failure", "error": // of the suite's set-up
			outcome := p.outcome(child, Kind(child.Name.Local))
			suite.Cases = append(suite.Cases, Case{Name: "(suite)", Classname: suite.Name, Outcomes: []Outcome{outcome}})
		default:
			p.output(child, &suite.Stdout, &suite.Stderr)
		}
	})
	foldInner(suite, p.suites[firstInner:])
}

// foldInner stops an outer suite from counting the time of those inside it, and hands the first of
// them its properties and output if it has no case and so will be dropped.
func foldInner(outer *Suite, inner []*Suite) {
	first := slices.IndexFunc(inner, func(s *Suite) bool { return len(s.Cases) > 0 })
	if first >= 0 || outer.Seconds == 0 {
		outer.Seconds = 0
		for _, c := range outer.Cases {
			outer.Seconds += c.Seconds
		}
	}
	if first >= 0 && len(outer.Cases) == 0 {
		heir := inner[first]
		heir.Properties = append(outer.Properties, heir.Properties...)
		heir.Stdout, heir.Stderr = joinText(outer.Stdout, heir.Stdout), joinText(outer.Stderr, heir.Stderr)
	}
}

func (p *parser) testCase(start xml.StartElement, suite *Suite) {
	c := Case{
		Name: cmp.Or(attribute(start, "name"), "(unnamed)"), Classname: cmp.Or(attribute(start, "classname"), suite.Name),
		Seconds: parseSeconds(attribute(start, "time")),
	}
	prefix := c.fullName() + ":"
	properties := otherAttributes(start, prefix, "classname", "duration", "status", "result")
	p.children(nil, func(child xml.StartElement) {
		switch child.Name.Local {
		case "failure", "error", "skipped":
			c.Outcomes = append(c.Outcomes, p.outcome(child, Kind(child.Name.Local)))
		case "flakyFailure", "flakyError":
			c.Outcomes = append(c.Outcomes, p.outcome(child, FlakyFailure))
		case "rerunFailure", "rerunError":
			c.Outcomes = append(c.Outcomes, p.outcome(child, RerunFailure))
		case "properties":
			properties = append(properties, p.properties(prefix)...)
		default:
			p.output(child, &c.Stdout, &c.Stderr)
		}
	})
	if p.err != nil {
		return
	}
	if len(c.Outcomes) == 0 {
		c.Outcomes = outcomeInAttributes(start)
	}
	suite.Cases = append(suite.Cases, c)
	suite.Properties = append(suite.Properties, properties...)
}

func (p *parser) outcome(start xml.StartElement, kind Kind) Outcome {
	outcome := Outcome{Kind: kind, Type: attribute(start, "type"), Message: attribute(start, "message")}
	if !kind.isRetry() {
		outcome.Text = p.text()
		return outcome
	}
	var loose strings.Builder
	p.children(&loose, func(child xml.StartElement) {
		if child.Name.Local == "stackTrace" {
			outcome.Text = p.text()
		} else {
			p.output(child, &outcome.Stdout, &outcome.Stderr)
		}
	})
	outcome.Text = joinText(strings.TrimSpace(loose.String()), outcome.Text)
	return outcome
}

// output reads <system-out> or <system-err>, and passes over any other element.
func (p *parser) output(start xml.StartElement, stdout, stderr *string) {
	switch text := p.text(); start.Name.Local {
	case "system-out":
		*stdout = joinText(*stdout, text)
	case "system-err":
		*stderr = joinText(*stderr, text)
	}
}

func (p *parser) properties(prefix string) (properties []Property) {
	p.children(nil, func(child xml.StartElement) {
		if text := p.text(); child.Name.Local == "property" {
			properties = append(properties, Property{prefix + attribute(child, "name"), cmp.Or(attribute(child, "value"), text)})
		}
	})
	return properties
}
