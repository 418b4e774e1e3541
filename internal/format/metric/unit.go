package metric

import (
	"strings"
	"unicode"
)

// Seconds is the base unit of every time.
const Seconds = "s"

var (
	fractions = map[string]float64{"n": 1e9, "u": 1e6, "m": 1e3}
	multiples = map[string]float64{
		"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15,
		"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50,
	}
	otherPrefixSpellings = map[string]string{"K": "k", "ki": "Ki"}
	// Words that give a number its scale, such as "min", "TMACs", "gb" or "mJ", and that are not converted.
	unconverted = lazyRegexp(`^(?:min|mins|minutes?|h|hours?|[kKMGTPE]i?[A-Z][A-Za-z]+[sS]|(?i:[kmgt]i?b)|[umkM]?[JW])$`)
	perTime     = lazyRegexp(`/(?:[num\x{b5}\x{3bc}]?s|min|minute|h|hour)$`)
	// What follows such a word when it names the next number, as in "mean 5 min 3".
	labelsNext = lazyRegexp(`^:?\s*\d[\d.]*(?:[\s,;]|$)`)
)

// unit is a prefix and a base, such as "G" and "B/s". Either may be empty.
type unit struct{ prefix, base string }

func (u unit) String() string { return u.prefix + u.base }

// IsRate reports whether a unit is an amount in each second, or in another span of time.
func IsRate(unit string) bool { return perTime().MatchString(unit) }

// parseUnit reads a word such as "µs", "ns/op", "GiB/s", "TFlops" or "k".
func parseUnit(word string) (unit, bool) {
	amount, per, _ := strings.Cut(word, "/")
	if prefix, ok := timePrefix(amount); ok {
		return unit{prefix, Seconds}, true
	}
	perSecond := ""
	if prefix, ok := timePrefix(per); ok && prefix == "" {
		perSecond = "/s"
	} else if per != "" || amount == "" {
		return unit{}, false
	}
	for length := range min(len(amount), 2) + 1 {
		prefix := amount[:length]
		base, known := baseNamed(amount[length:])
		if strings.HasPrefix(base, "FLOP") {
			prefix = strings.ToUpper(prefix) // there is no milliflop
		}
		if usual, ok := otherPrefixSpellings[prefix]; ok {
			prefix = usual
		}
		if _, ok := multiples[prefix]; ok && known {
			if !IsRate(base) {
				base += perSecond
			}
			return unit{prefix, base}, true
		}
	}
	// A rate of anything else can be compared with a rate that is spelled the same.
	if perSecond != "" || amount == "%" {
		return unit{base: amount + perSecond}, true
	}
	return unit{}, false
}

func timePrefix(word string) (string, bool) {
	if len(word) > len("ms") { // "Seconds" is a time, but "Ms" and "S" are not
		word = strings.ToLower(word)
	}
	switch word {
	case "ns", "nsec", "nsecs", "nanosecond", "nanoseconds":
		return "n", true
	case "us", "\u00b5s", "\u03bcs", "usec", "usecs", "microsecond", "microseconds": // micro sign, Greek mu
		return "u", true
	case "ms", "msec", "msecs", "millisecond", "milliseconds":
		return "m", true
	}
	return "", word == "s" || word == "sec" || word == "secs" || word == "second" || word == "seconds"
}

// baseNamed returns the base that a word without a prefix spells. Things that are merely counted have none.
func baseNamed(word string) (string, bool) {
	switch word {
	case "B":
		return "B", true
	case "b":
		return "bit", true
	case "Bps":
		return "B/s", true
	case "bps":
		return "bit/s", true
	case "OPS", "OPs", "Ops", "ops", "FPS", "fps", "QPS", "qps":
		return "/s", true
	}
	switch strings.ToLower(word) {
	case "", "op", "it", "items", "tok", "tokens", "img", "images", "samples", "elements", "req", "requests":
		return "", true
	case "byte", "bytes":
		return "B", true
	case "bit", "bits":
		return "bit", true
	case "flop":
		return "FLOP", true
	case "flops":
		return "FLOP/s", true
	case "hz":
		return "Hz", true
	}
	return "", false
}

// unitAfter returns the unit in the text that follows a number. stuck is a word that touches the
// number and is no unit. After a space such a word is just the rest of the line, unless it looks like a unit.
func unitAfter(text string) (name, stuck string) {
	apart := strings.TrimLeft(strings.TrimLeftFunc(text, unicode.IsSpace), "([")
	word, rest := leadingWord(apart)
	found, known := parseUnit(word)
	switch touches := len(apart) == len(text); {
	case !known && touches:
		return "", word
	case !touches && strings.HasPrefix(rest, "="): // the next field's name, as in "time=5 s=2"
		return "", ""
	case !known && isUnconverted(word) && !labelsNext().MatchString(rest):
		return word, ""
	case !known:
		return "", ""
	case !touches && (word == "b" || word == "B"): // likelier a label than bits or bytes
		return "", ""
	}
	// The prefix may stand apart from its base, as in "1.2k items/s".
	if next, _ := leadingWord(strings.TrimLeftFunc(rest, unicode.IsSpace)); found.base == "" {
		if joined, ok := parseUnit(found.prefix + next); ok && joined.prefix == found.prefix {
			found = joined
		}
	}
	return found.String(), ""
}

// isUnconverted also takes in a rate such as "ops/ms", and a unit for each of something, such as "MB/op".
func isUnconverted(word string) bool {
	amount, _, _ := strings.Cut(word, "/")
	_, known := parseUnit(amount)
	return known || IsRate(word) || unconverted().MatchString(amount)
}

func startsWithUnit(text string) bool {
	name, _ := unitAfter(text)
	return name != ""
}

// leadingWord splits off what could be a unit: letters, digits and slashes, or a percent sign.
func leadingWord(text string) (word, rest string) {
	if strings.HasPrefix(text, "%") {
		return "%", text[1:]
	}
	rest = strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '/' })
	word = strings.TrimRight(text[:len(text)-len(rest)], "/")
	if first, _, _ := strings.Cut(strings.TrimPrefix(word, "/"), "/"); !strings.ContainsFunc(first, unicode.IsLetter) {
		return "", text // as in "3/10"
	}
	return word, rest
}
