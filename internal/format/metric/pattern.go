// Package metric reads the number that --metric describes from a command's output.
package metric

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

const numberSyntax = `[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?`

// groupMark parts thousands in some locales and languages. Unlike a plain space, it parts nothing else.
const groupMark = `['_\x{2019}\x{a0}\x{2009}\x{202f}]`

var (
	leadingNumber = lazyRegexp(`^` + numberSyntax)
	// A digit that ends a word, as in "gfx942" or "p50", is not a number.
	freeNumber      = lazyRegexp(`(?:^|[^\w.])(` + numberSyntax + `)`)
	groupedNumber   = lazyRegexp(`^[-+]?[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})`)
	digitsWithComma = lazyRegexp(`^[-+]?[\d.]+(?:,[\d.]+)+`)
	digitsInGroups  = lazyRegexp(`^[-+]?[1-9]\d{0,2}(?:(?: |` + groupMark + `)\d{3})+(?:[.,]\d+)?`)

	// The parts of a number that a group may leave out before it.
	digitsBefore = lazyRegexp(`(?:^|[^\w.])((?:\d+\.?\d*|\.\d*)(?:[eE][-+]?\d*)?)$`)
	commasBefore = lazyRegexp(`(?:^|[\s=:(])(\d{1,3}(?:,\d{3})*,)$`)
	// After a word, or at the start of a line, "128 200" is likelier two fields.
	groupsBefore  = lazyRegexp(`(?:[:=] +([1-9]\d{0,2}(?: \d{3})* )|(?:^|[^\w.])([1-9]\d{0,2}(?:` + groupMark + `\d{3})*` + groupMark + `))$`)
	signBefore    = lazyRegexp(`(?:^|[\s=:(])(-)$`)
	minutesBefore = lazyRegexp(`(?:^|[^\w.])((?:\d+ ?(?:h|m|min) ?)+)$`)
	clockBefore   = lazyRegexp(`(?:^|[^\w.:])((?:\d+:)+)$`)
	threeDigits   = lazyRegexp(`^\d{3}(?:\D|$)`)
	clockSeconds  = lazyRegexp(`^[0-5]\d(?:\D|$)`)
	// A time in parts, such as "1:30" or "1 min 30 s". No one part can stand for it.
	timeInParts = lazyRegexp(`^\d+(?:(?::[0-5]\d)+(?:\D|$)| ?(?:h|m|min) \d[\d.]* ?(?:m|min|s|sec)\b)`)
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
	flag       string
	expression *regexp.Regexp
	// label is the index of the group that says what a number is of, or -1.
	label int
}

// Compile checks a --metric expression. A group called "name" labels its matches.
func Compile(expression string) (*Pattern, error) { return compile("--metric", expression, "name") }

// CompileResults checks a --results expression, whose group "candidate" labels its matches.
func CompileResults(expression string) (*Pattern, error) {
	p, err := compile("--results", expression, "candidate")
	if err == nil && (!p.Labelled() || p.expression.SubexpIndex("value") < 0) {
		return nil, errors.New(`--results needs the groups candidate and value, as in '^(?P<candidate>\S+)\t(?P<value>\S+)$'`)
	}
	return p, err
}

func compile(flag, expression, label string) (*Pattern, error) {
	if expression == "" {
		return nil, fmt.Errorf(`%s is empty; give a regular expression such as 'time: (\S+)'`, flag)
	}
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return nil, fmt.Errorf(`%s: %w; the syntax is RE2, as in 'time: (\S+)'`, flag, err)
	}
	return &Pattern{flag, compiled, compiled.SubexpIndex(label)}, nil
}

// Labelled reports whether the expression has a group that says what each number is of.
func (p *Pattern) Labelled() bool { return p.label > 0 }

// String returns the expression.
func (p *Pattern) String() string { return p.expression.String() }

// Match is one place where a pattern matched.
type Match struct {
	// Label is the text of the labelling group. Without one it is the words before the number, or else after it.
	Label string
	// Text is what stood in the number's place. Err says why it gave no Value.
	Text  string
	Value Value
	Err   error
}

// interpret reads one match, given as the indices of its groups in line.
func (p *Pattern) interpret(line string, match []int) Match {
	start, end := p.locate(line, match)
	start = numberStart(line, start, start == match[0])
	found := Match{Text: strings.TrimSpace(line[start:end])}
	if !p.Labelled() {
		found.Label = cmp.Or(nameIn(line[:start]), nameIn(line[end:]))
	} else if from := match[2*p.label]; from >= 0 {
		found.Label = strings.Clone(strings.TrimSpace(line[from:match[2*p.label+1]]))
	}
	if found.Value, found.Err = p.read(line, match, start, found.Text); found.Err != nil {
		found.Err = fmt.Errorf("%s matched %w", p.flag, found.Err)
	}
	return found
}

// nameIn leaves out numbers and units, which differ between lines about the same thing.
func nameIn(text string) string {
	const longestName = 200
	words := strings.Fields(text[max(len(text)-longestName, 0):])
	return strings.Join(slices.DeleteFunc(words, func(word string) bool {
		_, isUnit := parseUnit(word)
		return isUnit || leadingNumber().MatchString(strings.TrimLeft(word, "[(#")) || !strings.ContainsFunc(word, unicode.IsLetter)
	}), " ")
}

func (p *Pattern) read(line string, match []int, start int, captured string) (Value, error) {
	text := strings.TrimLeftFunc(line[start:], unicode.IsSpace)

	// The number is read from the line and not the group, since ([0-9.]+) cuts 1.5e-3 short.
	digits := groupedNumber().FindString(text)
	if digits == "" {
		digits = leadingNumber().FindString(text)
		if withComma := digitsWithComma().FindString(text); withComma != "" &&
			(len(withComma) <= len(captured) || startsWithUnit(text[len(withComma):])) {
			return Value{}, fmt.Errorf("%q, whose comma is ambiguous; print it with LC_ALL=C", withComma)
		}
	}
	// An expression that goes on into the next group of digits takes it for a field of its own.
	goesOn := len(captured) <= len(digits) && match[1] > len(line)-len(text)+len(digits)+1
	if grouped := digitsInGroups().FindString(text); grouped != "" && !goesOn &&
		(len(grouped) <= len(captured) || startsWithUnit(text[len(grouped):]) || text[len(digits)] != ' ') {
		return Value{}, fmt.Errorf("%q, which may be one number or several; print it with LC_ALL=C, or write the other numbers in the pattern", grouped)
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(digits, ",", ""), 64)
	if err != nil || captured == "" {
		return Value{}, fmt.Errorf("%.80q, which is not a finite number", captured)
	}
	extra := captured[min(len(digits), len(captured)):]
	if strings.ContainsAny(extra, "0123456789") {
		return Value{}, fmt.Errorf("%.80q, which is not one number; put only the number in its group", captured)
	}

	if timeInParts().MatchString(text) && !strings.Contains(p.String(), "):") {
		return Value{}, fmt.Errorf("part of the time in %.80q; print it as one number", text)
	}

	unit, stuck := unitAfter(text[len(digits):])
	if stuck != "" && !strings.Contains(p.String(), ")"+stuck) {
		return Value{}, fmt.Errorf("%.80q, and %.40q is not a known unit; if it means nothing, write it in the pattern after the group", digits+stuck, stuck)
	}
	for i := 1; 2*i < len(match) && unit == ""; i++ {
		unit = p.unitInGroup(line, match, i)
	}
	if word, _ := leadingWord(strings.TrimSpace(extra)); unit == "" && stuck == "" {
		unit = word // the group took it in, so it matters, though it cannot be converted
	}
	value := Value{number, strings.Clone(unit)}
	if math.IsInf(value.Base(), 0) {
		return Value{}, fmt.Errorf("%s, which is not a finite number", value)
	}
	if value.IsTime() && number < 0 {
		return Value{}, fmt.Errorf("%s, and a time cannot be negative", value)
	}
	return value, nil
}

// numberStart moves start back to where its number begins, since (\d+) ms finds 5 in "12.5 ms".
// A comma, minutes or a sign are taken in only if open, which says that the expression did not claim it.
func numberStart(line string, start int, open bool) int {
	if start == len(line) || !strings.Contains("0123456789.", line[start:start+1]) {
		return start
	}
	takeIn := func(part *regexp.Regexp) {
		const longestNumber = 64
		if found := part.FindStringSubmatch(line[max(start-longestNumber, 0):start]); found != nil {
			start -= len(cmp.Or(found[1:]...))
		}
	}
	takeIn(digitsBefore())
	if open {
		if !ownFraction().MatchString(line[start:]) {
			takeIn(commasBefore())
		}
		if threeDigits().MatchString(line[start:]) {
			takeIn(groupsBefore()) // so that 1 200 is refused, and not read as 200
		}
		if clockSeconds().MatchString(line[start:]) {
			takeIn(clockBefore())
		}
		takeIn(minutesBefore()) // so that 1m30s is refused, and not read as 30s
		takeIn(signBefore())
	}
	return start
}

// locate returns the part of line that should hold the number.
func (p *Pattern) locate(line string, match []int) (start, end int) {
	if i := p.expression.SubexpIndex("value"); i > 0 && match[2*i] >= 0 {
		return match[2*i], match[2*i+1]
	}
	for i := 1; 2*i < len(match); i++ {
		if match[2*i] >= 0 && i != p.label && p.unitInGroup(line, match, i) == "" {
			return match[2*i], match[2*i+1]
		}
	}
	from := match[0]
	if p.Labelled() {
		from = max(from, match[2*p.label+1]) // a name may hold numbers, as BM_gemm/128 does
	}
	if found := freeNumber().FindStringSubmatchIndex(line[from:match[1]]); found != nil {
		return from + found[2], match[1]
	}
	return match[0], match[1]
}

// unitInGroup returns the unit that a whole group spells, or "".
func (p *Pattern) unitInGroup(line string, match []int, group int) string {
	if match[2*group] < 0 || group == p.label {
		return ""
	}
	known, _ := parseUnit(line[match[2*group]:match[2*group+1]])
	return known.String()
}
