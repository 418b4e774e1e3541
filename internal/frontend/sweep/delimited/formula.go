package delimited

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Defuse puts an apostrophe before text that a spreadsheet would take for a formula. Numbers stay
// as they are. Text that already looks defused gets one more, so that Restore is exact.
func Defuse(text string) string {
	if isFormula(strings.TrimLeft(text, "'")) {
		return "'" + text
	}
	return text
}

// Restore undoes Defuse.
func Restore(cell string) string {
	if strings.HasPrefix(cell, "'") && isFormula(strings.TrimLeft(cell, "'")) {
		return cell[1:]
	}
	return cell
}

// SheetError returns the spreadsheet error, such as #N/A, that text starts with, or "".
func SheetError(text string) string {
	for _, name := range []string{"#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"} {
		if strings.HasPrefix(text, name) {
			return name
		}
	}
	return ""
}

func isFormula(text string) bool {
	if strings.HasPrefix(text, "\t") || strings.HasPrefix(text, "\r") {
		return true
	}
	first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(text, unicode.IsSpace))
	return strings.ContainsRune("=+-@＝＋－＠", first) && !isDecimal(text)
}

// hidesFormula reports whether an unquoted cell would yield a formula in a spreadsheet that also
// splits at commas and semicolons.
func hidesFormula(cell string) bool {
	for at := strings.IndexAny(cell, ",;"); at >= 0; {
		cell = cell[at+1:]
		at = strings.IndexAny(cell, ",;")
		if at < 0 && isFormula(cell) || at >= 0 && isFormula(cell[:at]) {
			return true
		}
	}
	return false
}

func isDecimal(text string) bool {
	_, err := strconv.ParseFloat(text, 64)
	return err == nil && strings.Trim(text, "0123456789+-.eE") == ""
}
