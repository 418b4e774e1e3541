package metric

import (
	"math"
	"strconv"
)

// Value is a finite number as a program printed it.
type Value struct {
	Number float64
	// Unit is "ns", "us", "ms" or "s", and empty for a number that is not a time.
	Unit string
}

// IsTime reports whether the number came with a unit of time. A time cannot be compared with a
// number that has none.
func (v Value) IsTime() bool { return v.Unit != "" }

// Base returns a time in seconds, and any other number as it is.
func (v Value) Base() float64 {
	switch v.Unit {
	case "ns":
		return v.Number / 1e9
	case "us":
		return v.Number / 1e6
	case "ms":
		return v.Number / 1e3
	}
	return v.Number
}

// Digits returns the shortest text that reads back as Number.
func (v Value) Digits() string {
	if size := math.Abs(v.Number); size != 0 && (size < 1e-6 || size >= 1e15) {
		return strconv.FormatFloat(v.Number, 'e', -1, 64)
	}
	return strconv.FormatFloat(v.Number, 'f', -1, 64)
}

// String returns text such as "1.5 ms".
func (v Value) String() string {
	if v.IsTime() {
		return v.Digits() + " " + v.Unit
	}
	return v.Digits()
}

// unitNamed returns the Unit that a word spells, or "".
func unitNamed(word string) string {
	switch word {
	case "ns", "nsec", "nsecs", "nanosecond", "nanoseconds":
		return "ns"
	case "us", "\u00b5s", "\u03bcs", "usec", "usecs", "microsecond", "microseconds": // micro sign, Greek mu
		return "us"
	case "ms", "msec", "msecs", "millisecond", "milliseconds":
		return "ms"
	case "s", "sec", "secs", "second", "seconds":
		return "s"
	}
	return ""
}
