package space

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Values are text, and only the user's commands know what they mean. So what looks wrong is named
// in a note, and passed on unchanged.

// decimalCommaNote warns of 0,5 from a spreadsheet. It is not rewritten, since 3,3 may be a shape.
func decimalCommaNote(axis Axis) []string {
	for _, row := range axis.Rows {
		for _, value := range row.Values {
			if strings.Count(value, ",") == 1 && len(value) > 2 && strings.Trim(value, "-0123456789") == "," {
				return []string{fmt.Sprintf("line %d: %q is passed on as it is; if it is a decimal number, write it with a point", row.Line, value)}
			}
		}
	}
	return nil
}

// trailingCommentNote warns of `-m 1 # slow`. It is not cut off, since a value may hold any text.
func trailingCommentNote(axis Axis) []string {
	for _, row := range axis.Rows {
		if last := row.Values[len(row.Values)-1]; strings.Contains(strings.ReplaceAll(last, "\t", " "), " #") {
			return []string{fmt.Sprintf("line %d: %.80q is passed on with its # and what follows; a comment needs a line of its own", row.Line, last)}
		}
	}
	return nil
}

// oddEndNotes names a first or last row that is unlike all the others, as a title, a row of units
// or a total is, and the first total between them. A trait is something that the others may have in common.
func oddEndNotes(axis Axis, traits ...func(string) bool) (notes []string) {
	last := len(axis.Rows) - 1
	if last < 1 {
		return nil
	}
	traits = append(traits, func(value string) bool { return !isSummary(value) }, func(value string) bool { return value != "" })
	afterFirst, beforeLast := axis.Rows[1:], axis.Rows[:last]
	if last > 2 { // both ends may be odd, and must not hide each other
		afterFirst, beforeLast = axis.Rows[1:last], axis.Rows[1:last]
	}
	for _, end := range []struct {
		row    Config
		others []Config
	}{{axis.Rows[0], afterFirst}, {axis.Rows[last], beforeLast}} {
		for i, value := range end.row.Values {
			onlyOneWithout := func(trait func(string) bool) bool {
				return !trait(value) && !slices.ContainsFunc(end.others, func(row Config) bool { return !trait(row.Values[i]) })
			}
			if slices.ContainsFunc(traits, onlyOneWithout) {
				notes = append(notes, oddNote(end.row, value))
				break
			}
		}
	}
	for _, row := range axis.Rows[1:last] {
		if i := slices.IndexFunc(row.Values, isTotal); i >= 0 {
			return append(notes, oddNote(row, row.Values[i]))
		}
	}
	return notes
}

func oddNote(row Config, value string) string {
	return fmt.Sprintf("line %d: %.80q is unlike the rest of its column; if the line is not a configuration, start it with #", row.Line, value)
}

func isTotal(value string) bool {
	return slices.Contains([]string{"total", "totals", "subtotal", "grand"}, firstWord(value))
}

// isSummary takes in words that may also name an operation, and so are doubted only in a first or last row.
func isSummary(value string) bool {
	return isTotal(value) || slices.Contains([]string{"sum", "average", "avg", "mean", "geomean"}, firstWord(value))
}

func firstWord(value string) string {
	if end := strings.IndexAny(value, " \t:,"); end >= 0 {
		value = value[:end]
	}
	return strings.ToLower(value)
}

func isNumber(value string) bool {
	_, err := strconv.ParseFloat(value, 64)
	return err == nil
}

// lineTraits are what lines of configurations tend to share, and a title to lack.
func lineTraits(rows []Config) []func(string) bool {
	hasFlag := func(line string) bool { return strings.HasPrefix(line, "-") || strings.Contains(line, " -") }
	traits := []func(string) bool{
		hasFlag,
		func(line string) bool { return strings.ContainsAny(line, "0123456789") },
		func(line string) bool { return strings.ContainsAny(line, "=/") },
		func(line string) bool { return slices.ContainsFunc(strings.Fields(line), isNumber) },
	}
	if len(rows) > 2 {
		words := len(strings.Fields(rows[1].Values[0]))
		traits = append(traits, func(line string) bool {
			// Lines of flags differ in length as a matter of course.
			return hasFlag(line) || len(strings.Fields(line)) == words
		})
	}
	return traits
}
