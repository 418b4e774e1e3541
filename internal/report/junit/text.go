package junit

import (
	"strings"
	"unicode/utf8"

	"gpushard/internal/result"
)

// CleanText returns text that XML can hold: terminal codes are dropped, and invalid UTF-8
// and forbidden characters become U+FFFD.
func CleanText(text string) string {
	var clean strings.Builder
	copied := 0
	for i := 0; i < len(text); {
		if b := text[i]; (b >= ' ' && b < utf8.RuneSelf) || b == '\n' {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		if allowed(r) && (r != utf8.RuneError || size > 1) {
			i += size
			continue
		}
		clean.WriteString(text[copied:i])
		if length := terminalCodeLength(text[i:]); length > 0 {
			size = length
		} else {
			clean.WriteRune(utf8.RuneError)
		}
		i += size
		copied = i
	}
	if copied == 0 {
		return text
	}
	clean.WriteString(text[copied:])
	return clean.String()
}

func allowed(r rune) bool {
	return r == '\t' || r == '\n' || r == '\r' || (r >= ' ' && utf8.ValidRune(r) && r != 0xFFFE && r != 0xFFFF)
}

// terminalCodeLength measures the terminal code that text starts with, if any: one for colour or
// the cursor, the choice of character set in `tput sgr0`, or a compiler's hyperlink.
func terminalCodeLength(text string) int {
	if strings.HasPrefix(text, "\x1b(B") {
		return len("\x1b(B")
	}
	if strings.HasPrefix(text, "\x1b]8;") {
		return hyperlinkLength(text)
	}
	parameters, ok := strings.CutPrefix(text, "\x1b[")
	if !ok {
		return 0
	}
	rest := strings.TrimLeft(parameters, "0123456789;:?")
	if rest == "" || !strings.ContainsRune("mKJABCDGHhl", rune(rest[0])) {
		return 0
	}
	return len(text) - len(rest) + 1
}

// hyperlinkLength is 0 for a link that does not end on its line, so that no output is lost with it.
func hyperlinkLength(text string) int {
	end := 1 + strings.IndexAny(text[1:], "\a\x1b\n")
	for _, terminator := range []string{"\a", "\x1b\\"} {
		if strings.HasPrefix(text[end:], terminator) {
			return end + len(terminator)
		}
	}
	return 0
}

func joinText(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return result.CutMiddle(first+"\n"+second, maxText)
}
