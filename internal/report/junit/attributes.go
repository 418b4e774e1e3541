package junit

import (
	"encoding/xml"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/result"
)

func attribute(start xml.StartElement, name string) string {
	for _, attr := range start.Attr {
		if attr.Name.Local == name {
			return result.CutMiddle(attr.Value, maxAttribute)
		}
	}
	return ""
}

// parseSeconds accepts "1,234.5" and "0,5" too. Anything else that is not a time is 0.
func parseSeconds(text string) float64 {
	if strings.Contains(text, ".") {
		text = strings.ReplaceAll(text, ",", "")
	}
	seconds, _ := strconv.ParseFloat(strings.Replace(strings.TrimRight(strings.TrimSpace(text), "s"), ",", ".", 1), 64)
	return saneSeconds(seconds)
}

// outcomeInAttributes covers googletest, absltest and CTest, which may give no child element.
func outcomeInAttributes(start xml.StartElement) []Outcome {
	for _, name := range []string{"status", "result"} {
		switch value := attribute(start, name); value {
		case "notrun", "disabled", "skipped", "suppressed":
			return []Outcome{{Kind: Skipped, Message: value}}
		case "fail", "failed", "interrupted":
			return []Outcome{{Kind: Failure, Message: value}}
		}
	}
	return nil
}

// otherAttributes turns the attributes that the schema has no place for, such as a case's file and
// line, into properties. Namespaces, the name, the times and those called known are left out.
func otherAttributes(start xml.StartElement, prefix string, known ...string) (properties []Property) {
	for _, attr := range start.Attr {
		switch name := attr.Name.Local; {
		case attr.Name.Space != "", name == "xmlns", name == "name", name == "time", name == "timestamp":
		case !slices.Contains(known, name):
			properties = append(properties, Property{prefix + name, attr.Value})
		}
	}
	return properties
}
