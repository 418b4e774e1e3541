package junit

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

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

// readable turns a file into UTF-8 with no declaration and no character that would stop the parser.
func readable(data []byte) string {
	text, known := decodeByFirstBytes(data)
	text = strings.TrimLeft(text, "\uFEFF \t\r\n")
	if declaration, rest, ok := strings.Cut(text, "?>"); ok && strings.HasPrefix(declaration, "<?xml ") {
		text = rest
		if table := declaredCharmap(declaration); table != nil && !known {
			text, _ = table.NewDecoder().String(rest) // every byte has a meaning, so this cannot fail
		}
	}
	return replaceForbiddenReferences(CleanText(text))
}

// decodeByFirstBytes reports whether the first bytes settled the encoding.
func decodeByFirstBytes(data []byte) (string, bool) {
	var order binary.ByteOrder
	switch string(data[:min(2, len(data))]) {
	case "\xff\xfe", "<\x00":
		order = binary.LittleEndian
	case "\xfe\xff", "\x00<":
		order = binary.BigEndian
	default:
		return string(data), bytes.HasPrefix(data, []byte("\uFEFF"))
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units)), true
}

// declaredCharmap returns the single-byte encoding that an XML declaration names, or nil.
func declaredCharmap(declaration string) *charmap.Charmap {
	_, name, _ := strings.Cut(declaration, "encoding")
	name, _, _ = strings.Cut(name, "standalone")
	name = strings.NewReplacer("latin1", "iso88591", "cp125", "windows125").Replace(alphanumeric(name))
	if name == "" || name == "utf8" {
		return nil
	}
	for _, encoding := range charmap.All {
		if table, ok := encoding.(*charmap.Charmap); ok && alphanumeric(table.String()) == name {
			return table
		}
	}
	return nil
}

func alphanumeric(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, text)
}

// replaceForbiddenReferences deals with references such as "&#x1B;", which some frameworks write
// though XML forbids them. Inside CDATA they are plain text.
func replaceForbiddenReferences(text string) string {
	if !strings.Contains(text, "&#") {
		return text
	}
	var out strings.Builder
	for text != "" {
		length := 1
		switch {
		case strings.HasPrefix(text, "<![CDATA["):
			if length = strings.Index(text, "]]>"); length < 0 {
				length = len(text)
			}
		case strings.HasPrefix(text, "&#"):
			if n := forbiddenReferenceLength(text); n > 0 {
				out.WriteRune(utf8.RuneError)
				text = text[n:]
				continue
			}
		}
		out.WriteString(text[:length])
		text = text[length:]
	}
	return out.String()
}

func forbiddenReferenceLength(text string) int {
	reference, _, ok := strings.Cut(text[:min(len(text), 16)], ";")
	digits, base := reference[len("&#"):], 10
	if hex, isHex := strings.CutPrefix(digits, "x"); isHex {
		digits, base = hex, 16
	}
	if code, err := strconv.ParseInt(digits, base, 32); !ok || err != nil || allowed(rune(code)) {
		return 0
	}
	return len(reference) + 1
}

func joinText(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return result.CutMiddle(first+"\n"+second, maxText)
}
