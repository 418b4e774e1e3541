package metric

import (
	"math"
	"strconv"
	"strings"
)

// Value is a finite number as a program printed it.
type Value struct {
	Number float64
	// Unit is one spelling for each unit, such as "us", "GiB/s" or "TFLOP/s". It is empty if there was none.
	Unit string
}

// IsTime reports whether the number came with a unit of time.
func (v Value) IsTime() bool { return v.BaseUnit() == Seconds }

// BaseUnit returns Unit without its prefix. Two values can be compared only if theirs are equal.
func (v Value) BaseUnit() string {
	if known, ok := parseUnit(v.Unit); ok {
		return known.base
	}
	return v.Unit
}

// Base returns the number in BaseUnit.
func (v Value) Base() float64 {
	known, _ := parseUnit(v.Unit)
	if divisor, ok := fractions[known.prefix]; ok {
		return v.Number / divisor
	}
	return v.Number * multiples[known.prefix]
}

// Readable returns a number of a base unit with the prefix that suits it, to four digits.
func Readable(number float64, baseUnit string) Value {
	prefixes, step := []string{"k", "M", "G", "T", "P"}, 1e-3
	fits := func() bool { return math.Abs(number) < 1000 }
	if baseUnit == Seconds {
		prefixes, step = []string{"m", "u", "n"}, 1e3
		fits = func() bool { return math.Abs(number) >= 1 }
	}
	unit := baseUnit
	for _, prefix := range prefixes {
		if _, known := parseUnit(prefix + baseUnit); known && baseUnit != "" && !fits() {
			number, unit = number*step, prefix+baseUnit
		}
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(number, 'g', 4, 64), 64)
	return Value{rounded, unit}
}

// Digits returns the shortest text that reads back as Number.
func (v Value) Digits() string {
	if size := math.Abs(v.Number); size != 0 && (size < 1e-6 || size >= 1e15) {
		return strconv.FormatFloat(v.Number, 'e', -1, 64)
	}
	return strconv.FormatFloat(v.Number, 'f', -1, 64)
}

// String returns text such as "1.5 ms".
func (v Value) String() string { return strings.TrimSpace(v.Digits() + " " + v.Unit) }
