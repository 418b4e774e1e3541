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

// oddEndNotes names a first or last row that is unlike all the others, as a title, a row of units
// or a total is. The trait is what the others have in common.
func oddEndNotes(axis Axis, trait func(string) bool) (notes []string) {
	last := len(axis.Rows) - 1
	if last < 2 {
		return nil
	}
	for _, end := range []struct {
		row    Config
		others []Config
	}{{axis.Rows[0], axis.Rows[1:]}, {axis.Rows[last], axis.Rows[:last]}} {
		for i, value := range end.row.Values {
			if !trait(value) && !slices.ContainsFunc(end.others, func(row Config) bool { return !trait(row.Values[i]) }) {
				notes = append(notes, fmt.Sprintf("line %d: %.80q is unlike the rest of its column; if the line is not a configuration, start it with #", end.row.Line, value))
				break
			}
		}
	}
	return notes
}

func isNumber(value string) bool {
	_, err := strconv.ParseFloat(value, 64)
	return err == nil
}

func hasFlag(line string) bool { return strings.HasPrefix(line, "-") || strings.Contains(line, " -") }
