package junit

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gpushard/internal/base/secret"
	"gpushard/internal/result"
)

const (
	maxNesting = 64
	// maxCase bounds what is kept of one case's failures and properties. A check in a loop over a
	// tensor can fail millions of times.
	maxCase = 2 << 20
)

var errBlank = errors.New("it is empty")

// Parse reads any framework's JUnit XML. Nested suites are flattened and empty ones dropped.
// With an error it still returns the cases that are complete. For a file of any size, use Read.
func Parse(data []byte) ([]Suite, error) {
	document, err := parse(inMemory(data), secret.ValuesIn())
	return slices.Collect(document.All()), err
}

func parse(file *io.SectionReader, secrets secret.Values) (Document, error) {
	document, err := parseAs(file, secrets, true)
	if err != nil && !errors.Is(err, errBlank) {
		// A lax reading gets past a bare "&", but also past lost end tags, so it is still damage.
		var laxErr error
		if document, laxErr = parseAs(file, secrets, false); laxErr != nil {
			err = incompleteError{err}
		}
	}
	return document, err
}

// incompleteError is damage that not even a lax reading gets past, so that cases may be missing.
type incompleteError struct{ error }

func parseAs(file *io.SectionReader, secrets secret.Values, strict bool) (Document, error) {
	p := parser{decoder: xml.NewDecoder(newInput(file)), secrets: secrets}
	p.decoder.Strict = strict
	found, stray := false, result.NewCapture(chunkSize)
	p.children(stray, func(root xml.StartElement) {
		if name := root.Name.Local; name == "testsuites" || name == "testsuite" {
			found = true
			p.suite(root, nil, 0)
		} else {
			p.err = fmt.Errorf("the root element is <%s>, not <testsuites> or <testsuite>", result.CutMiddle(name, 0))
		}
	})
	p.handOn()
	switch {
	case !errors.Is(p.err, io.EOF):
		return p.document, p.err
	case found:
		return p.document, nil
	case strings.TrimSpace(stray.String()) == "" && file.Size() == p.decoder.InputOffset():
		return p.document, errBlank
	}
	return p.document, errors.New("it has no <testsuites> or <testsuite> element")
}

// parser stops at its first error, after which every method returns at once.
type parser struct {
	decoder  *xml.Decoder
	secrets  secret.Values
	document Document
	// pending is in the order of the suites' start tags, and gathered is how much was added since handOn.
	pending  []*pendingSuite
	gathered int
	err      error
}

// children reads to the end of the current element. visit must read each child to its end.
func (p *parser) children(text *result.Capture, visit func(xml.StartElement)) {
	for p.err == nil {
		var token xml.Token
		token, p.err = p.decoder.Token()
		switch token := token.(type) {
		case xml.StartElement:
			visit(token)
		case xml.CharData:
			if text != nil {
				_, _ = text.Write(token)
			}
		case xml.EndElement:
			return
		}
	}
}

// text reads the current element as text, whatever it holds.
func (p *parser) text() string {
	text := result.NewCapture(maxText)
	depth := 0
	var descend func(xml.StartElement)
	descend = func(xml.StartElement) {
		if depth++; depth > maxNesting {
			p.err = errTooDeep()
		}
		p.children(text, descend)
		depth--
	}
	p.children(text, descend)
	return p.hide(text.String())
}

func errTooDeep() error { return fmt.Errorf("elements are nested more than %d deep", maxNesting) }

// suite reads a <testsuite>, or a <testsuites>, whose name is not passed on to those inside it.
func (p *parser) suite(start xml.StartElement, parent *pendingSuite, depth int) {
	if depth > maxNesting {
		p.err = errTooDeep()
		return
	}
	suite := &pendingSuite{Suite: Suite{
		Name: p.attribute(start, "name"), Timestamp: p.attribute(start, "timestamp"),
		Hostname: p.attribute(start, "hostname"), File: p.attribute(start, "file"),
		Seconds:    parseSeconds(p.attribute(start, "time")),
		Properties: p.otherAttributes(start, "", "hostname", "file", "tests", "failures", "errors", "skipped", "disabled"),
	}}
	if parent != nil && parent.Name != "" {
		suite.Name = result.CutMiddle(parent.Name+"/"+suite.Name, maxAttribute)
	}
	p.pending = append(p.pending, suite)
	room := maxCase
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
			suite.Properties = append(suite.Properties, p.properties("", &room)...)
		case "failure", "error": // of the suite's set-up
			outcome := p.outcome(child, Kind(child.Name.Local))
			p.addCase(suite, Case{Name: "(suite)", Classname: suite.Name, Outcomes: []Outcome{outcome}}, nil)
		default:
			p.output(child, &suite.Stdout, &suite.Stderr)
		}
	})
	p.gathered += maxCase - room
	p.close(suite)
}

func (p *parser) testCase(start xml.StartElement, suite *pendingSuite) {
	c := Case{
		Name: cmp.Or(p.attribute(start, "name"), "(unnamed)"), Classname: cmp.Or(p.attribute(start, "classname"), suite.Name),
		Seconds: parseSeconds(p.attribute(start, "time")),
	}
	prefix := c.fullName() + ":"
	properties := p.otherAttributes(start, prefix, "classname", "duration", "status", "result")
	room, cut := maxCase, 0
	keep := func(outcome Outcome) {
		if room -= outcome.size(); room < 0 && c.Has(outcome.Kind) {
			cut++
		} else {
			c.Outcomes = append(c.Outcomes, outcome)
		}
	}
	p.children(nil, func(child xml.StartElement) {
		switch child.Name.Local {
		case "failure", "error", "skipped":
			keep(p.outcome(child, Kind(child.Name.Local)))
		case "flakyFailure", "flakyError":
			keep(p.outcome(child, FlakyFailure))
		case "rerunFailure", "rerunError":
			keep(p.outcome(child, RerunFailure))
		case "properties":
			properties = append(properties, p.properties(prefix, &room)...)
		default:
			p.output(child, &c.Stdout, &c.Stderr)
		}
	})
	if p.err != nil {
		return
	}
	if len(c.Outcomes) == 0 {
		c.Outcomes = p.outcomeInAttributes(start)
	}
	if cut > 0 {
		c.Stderr = joinText(c.Stderr, fmt.Sprintf("[gpushard: %d more failures of this case are cut]", cut))
	}
	p.addCase(suite, c, properties)
}

func (p *parser) outcome(start xml.StartElement, kind Kind) Outcome {
	outcome := Outcome{Kind: kind, Type: p.attribute(start, "type"), Message: p.attribute(start, "message")}
	if !kind.isRetry() {
		outcome.Text = p.text()
		return outcome
	}
	loose := result.NewCapture(maxText)
	p.children(loose, func(child xml.StartElement) {
		if child.Name.Local == "stackTrace" {
			outcome.Text = p.text()
		} else {
			p.output(child, &outcome.Stdout, &outcome.Stderr)
		}
	})
	outcome.Text = joinText(p.hide(strings.TrimSpace(loose.String())), outcome.Text)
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

// properties drops those for which there is no room left.
func (p *parser) properties(prefix string, room *int) (properties []Property) {
	p.children(nil, func(child xml.StartElement) {
		if text := p.text(); child.Name.Local == "property" && *room > 0 {
			properties = append(properties, p.property(prefix, p.attribute(child, "name"), cmp.Or(rawAttribute(child, "value"), text)))
			*room -= sizeOfProperties(properties[len(properties)-1:])
		}
	})
	return properties
}
