package junit

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/base/secret"
	"gpushard/internal/result"
)

func (p *parser) attribute(start xml.StartElement, name string) string {
	return result.CutMiddle(p.hide(rawAttribute(start, name)), maxAttribute)
}

func rawAttribute(start xml.StartElement, name string) string {
	for _, attr := range start.Attr {
		if attr.Name.Local == name {
			return attr.Value
		}
	}
	return ""
}

// hide passes over the many attributes that are too short to hold a secret.
func (p *parser) hide(text string) string {
	if len(text) < secret.MinLength {
		return text
	}
	return p.secrets.Hide(text)
}

// property hides the value as it would be in NAME=VALUE, since some frameworks record the environment.
func (p *parser) property(prefix, name, value string) Property {
	switch {
	case name == PropertyTest: // a merge finds a test's suites by it
	case value != "" && secret.IsNameInOutput(name):
		value = secret.Mask
	default:
		value = p.hide(value)
	}
	return Property{prefix + name, result.CutMiddle(value, maxAttribute)}
}

// parseSeconds accepts "1,234.5" and "0,5" too. Anything else that is not a time is 0.
func parseSeconds(text string) float64 {
	if strings.Contains(text, ".") {
		text = strings.ReplaceAll(text, ",", "")
	}
	seconds, _ := strconv.ParseFloat(strings.Replace(strings.TrimRight(strings.TrimSpace(text), "s"), ",", ".", 1), 64)
	return saneSeconds(seconds)
}

// unknownStatus is the type of the error on a case that may or may not have passed.
const unknownStatus = "unknown_status"

// outcomeInAttributes covers googletest, absltest and CTest, which may give no child element.
func (p *parser) outcomeInAttributes(start xml.StartElement) []Outcome {
	for _, name := range []string{"status", "result"} {
		switch value := p.attribute(start, name); strings.ToLower(value) {
		case "", "run", "completed", "done", "executed", "ok", "pass", "passed", "success", "successful", "flaky":
		case "notrun", "disabled", "skip", "skipped", "suppressed", "filtered", "ignored", "pending":
			return []Outcome{{Kind: Skipped, Message: value}}
		case "fail", "failed", "interrupted":
			return []Outcome{{Kind: Failure, Message: value}}
		default:
			return []Outcome{{Kind: Error, Type: unknownStatus, Message: fmt.Sprintf("its %s is %q, which is not known to be a pass", name, value)}}
		}
	}
	return nil
}

// otherAttributes turns the attributes that the schema has no place for, such as a case's file and
// line, into properties. Namespaces, the name, the times and those called known are left out.
func (p *parser) otherAttributes(start xml.StartElement, prefix string, known ...string) (properties []Property) {
	for _, attr := range start.Attr {
		switch name := attr.Name.Local; {
		case attr.Name.Space != "", name == "xmlns", name == "name", name == "time", name == "timestamp":
		case !slices.Contains(known, name):
			properties = append(properties, p.property(prefix, name, attr.Value))
		}
	}
	return properties
}
