// Package space makes a sweep's configurations from a file, from grids, or from their product.
package space

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on input, all far above real use.
const (
	MaxConfigs   = 1_000_000
	maxFileBytes = 256 << 20
	// Linux refuses an argument or variable of 128 KiB.
	maxValueBytes = 100_000
	maxColumns    = 1000
)

// LineColumn is the column that holds a line of a file without a header.
const LineColumn = "config"

// Config is one configuration.
type Config struct {
	// Values are in the order of the columns.
	Values []string
	// Line is its place in the configuration file, or 0 without one.
	Line int
}

// Key is the same for configurations that differ only in spacing or in the order of columns.
type Key [16]byte

// Columns names the values of configurations.
type Columns struct {
	Names  []string
	sorted []int
}

// NewColumns returns the columns with these distinct names.
func NewColumns(names []string) Columns {
	sorted := make([]int, len(names))
	for i := range sorted {
		sorted[i] = i
	}
	slices.SortFunc(sorted, func(a, b int) int { return strings.Compare(names[a], names[b]) })
	return Columns{names, sorted}
}

// Key identifies a configuration.
func (c Columns) Key(values []string) Key {
	buffer := make([]byte, 0, 256)
	for _, i := range c.sorted {
		value := squeeze(values[i])
		buffer = append(binary.AppendUvarint(buffer, uint64(len(value))), value...)
	}
	sum := sha256.Sum256(buffer)
	return Key(sum[:len(Key{})])
}

// KeyOfText identifies a single piece of text, whatever its spacing.
func KeyOfText(text string) Key {
	return NewColumns([]string{""}).Key([]string{text})
}

// Name returns what reports call a configuration: its line, or text such as "k=64 m=128".
// Configurations with different keys have different names.
func (c Columns) Name(values []string) string {
	if len(values) == 1 && c.Names[0] == LineColumn {
		return squeeze(values[0])
	}
	pairs := make([]string, len(values))
	for n, i := range c.sorted {
		value := squeeze(values[i])
		if strings.ContainsFunc(value, func(r rune) bool { return r == ' ' || r == '"' || !unicode.IsPrint(r) }) {
			value = strconv.Quote(value)
		}
		pairs[n] = c.Names[i] + "=" + value
	}
	return strings.Join(pairs, " ")
}

// squeeze reduces each run of space to one. Space in quotes or after a backslash is kept, as it
// would be part of a word.
func squeeze(value string) string {
	if !strings.ContainsFunc(value, unicode.IsSpace) {
		return value
	}
	var out strings.Builder
	var quote rune
	escaped, pending := false, false
	for _, r := range value {
		if quote == 0 && !escaped && unicode.IsSpace(r) {
			pending = out.Len() > 0
			continue
		}
		if pending {
			out.WriteByte(' ')
		}
		out.WriteRune(r)
		switch {
		case escaped:
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		}
		escaped, pending = !escaped && r == '\\' && quote != '\'', false
	}
	return out.String()
}

// CheckValue refuses text that cannot be passed to a command or kept in a results file.
func CheckValue(value string) error {
	if len(value) > maxValueBytes || !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
		return fmt.Errorf("%.80q is not UTF-8 text of at most %d bytes", value, maxValueBytes)
	}
	return nil
}
