// Package metric reads the number that --metric describes from a command's output.
package metric

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

const numberSyntax = `[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?`

var (
	leadingNumber = lazyRegexp(`^` + numberSyntax)
	// A digit that ends a word, as in "gfx942" or "p50", is not a number.
	freeNumber      = lazyRegexp(`(?:^|[^\w.])(` + numberSyntax + `)`)
	groupedNumber   = lazyRegexp(`^[-+]?[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})`)
	digitsWithComma = lazyRegexp(`^[-+]?[\d.]+(?:,[\d.]+)+`)

	// The parts of a number that a group may leave out before it.
	digitsBefore = lazyRegexp(`(?:^|[^\w.])((?:\d+\.?\d*|\.\d*)(?:[eE][-+]?\d*)?)$`)
	commasBefore = lazyRegexp(`(?:^|[\s=:(])(\d{1,3}(?:,\d{3})*,)$`)
	signBefore   = lazyRegexp(`(?:^|[\s=:(])(-)$`)
	// In "128,0.5" the comma can only part two fields.
	ownFraction = lazyRegexp(`^(?:\d{1,2}|\d{4,})\.`)
)

func lazyRegexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// Pattern is a compiled --metric expression. It is matched against each line of output, and the
// number is in the group named "value", or else the first group that matched, or else the whole match.
// A unit is read from that group, from the text after it, or from another group.
type Pattern struct {
	expression *regexp.Regexp
}

// Compile checks a --metric expression.
func Compile(expression string) (*Pattern, error) {
	if expression == "" {
		return nil, errors.New(`--metric is empty; give a regular expression such as 'time: (\S+)'`)
	}
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return nil, fmt.Errorf(`--metric: %w; the syntax is RE2, as in 'time: (\S+)'`, err)
	}
	return &Pattern{compiled}, nil
}

// String returns the expression.
func (p *Pattern) String() string { return p.expression.String() }

// read interprets one match, given as the indices of its groups in line.
func (p *Pattern) read(line string, match []int) (Value, error) {
	start, end := p.locate(line, match)
	start = numberStart(line, start, start == match[0])
	captured := strings.TrimSpace(line[start:end])
	text := strings.TrimLeftFunc(line[start:], unicode.IsSpace)

	// The number is read from the line and not the group, since ([0-9.]+) cuts 1.5e-3 short.
	digits := groupedNumber().FindString(text)
	if digits == "" {
		digits = leadingNumber().FindString(text)
		if withComma := digitsWithComma().FindString(text); withComma != "" &&
			(len(withComma) <= len(captured) || unitAt(text[len(withComma):]) != "") {
			return Value{}, fmt.Errorf("--metric matched %q, whose comma is ambiguous; print it with LC_ALL=C", withComma)
		}
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(digits, ",", ""), 64)
	if err != nil || captured == "" {
		return Value{}, fmt.Errorf("--metric matched %.80q, which is not a finite number", captured)
	}
	if extra := captured[min(len(digits), len(captured)):]; strings.ContainsAny(extra, "0123456789") {
		return Value{}, fmt.Errorf("--metric matched %.80q, which is not one number; put only the number in its group", captured)
	}

	value := Value{number, unitAt(text[len(digits):])}
	for i := 2; i < len(match) && !value.IsTime(); i += 2 {
		if match[i] >= 0 {
			value.Unit = unitNamed(line[match[i]:match[i+1]])
		}
	}
	if value.IsTime() && number < 0 {
		return Value{}, fmt.Errorf("--metric matched %s, and a time cannot be negative", value)
	}
	return value, nil
}

// numberStart moves start back to where its number begins, since (\d+) ms finds 5 in "12.5 ms".
// A comma or a sign is taken in only if open, which says that the expression did not claim it.
func numberStart(line string, start int, open bool) int {
	if start == len(line) || !strings.Contains("0123456789.", line[start:start+1]) {
		return start
	}
	takeIn := func(part *regexp.Regexp) {
		const longestNumber = 64
		if found := part.FindStringSubmatch(line[max(start-longestNumber, 0):start]); found != nil {
			start -= len(found[1])
		}
	}
	takeIn(digitsBefore())
	if open {
		if !ownFraction().MatchString(line[start:]) {
			takeIn(commasBefore())
		}
		takeIn(signBefore())
	}
	return start
}

// locate returns the part of line that should hold the number.
func (p *Pattern) locate(line string, match []int) (start, end int) {
	if i := p.expression.SubexpIndex("value"); i > 0 && match[2*i] >= 0 {
		return match[2*i], match[2*i+1]
	}
	for i := 2; i < len(match); i += 2 {
		if match[i] >= 0 && unitNamed(line[match[i]:match[i+1]]) == "" {
			return match[i], match[i+1]
		}
	}
	if found := freeNumber().FindStringSubmatchIndex(line[match[0]:match[1]]); found != nil {
		return match[0] + found[2], match[1]
	}
	return match[0], match[1]
}

// unitAt returns the unit that text starts with, past any space or opening bracket.
func unitAt(text string) string {
	text = strings.TrimLeft(strings.TrimLeftFunc(text, unicode.IsSpace), "([")
	end := strings.IndexFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' })
	if end < 0 {
		return unitNamed(text)
	}
	if text[end] == '=' {
		return "" // the name of the next field, as in "time=5 s=2"
	}
	return unitNamed(text[:end])
}
