package junit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gpushard/internal/base/console"
)

const (
	chunkSize = 64 << 10
	maxTag    = 8 << 20
)

// input stands between a file and encoding/xml, which stops at a character that XML forbids and
// holds each token whole in memory. It replaces such characters, breaks long text into several
// tokens, cuts long attributes, and drops comments and declarations.
type input struct {
	in  *bufio.Reader
	out bytes.Buffer
	err error
	// closer is what ends the construct being read, and is empty in plain text.
	closer string
	// tag and value count the bytes of the current tag and attribute that were passed on.
	tag, value int
	cutting    bool
}

func newInput(file *io.SectionReader) *input {
	raw := io.NewSectionReader(file, 0, file.Size())
	text := transform.NewReader(raw, unicode.BOMOverride(declaredEncoding(file).NewDecoder()))
	return &input{in: bufio.NewReaderSize(text, int(min(chunkSize, 3*file.Size()+64)))}
}

// declaredEncoding returns the encoding that the XML declaration names, or else UTF-8.
func declaredEncoding(file io.ReaderAt) encoding.Encoding {
	head := make([]byte, 200)
	n, _ := file.ReadAt(head, 0)
	declaration, _, _ := strings.Cut(string(head[:n]), ">")
	_, label, _ := strings.Cut(declaration, "encoding")
	words := strings.FieldsFunc(label, func(r rune) bool { return strings.ContainsRune(`="' `, r) })
	// A declaration that can be read as ASCII is not in UTF-16, whatever it says.
	if len(words) > 0 && !strings.HasPrefix(strings.ToLower(words[0]), "utf") {
		if declared, err := htmlindex.Get(words[0]); err == nil && !strings.Contains(words[0], "ascii") {
			return declared
		}
	}
	return encoding.Nop
}

func (r *input) Read(data []byte) (int, error) {
	for r.out.Len() == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.fill()
	}
	return r.out.Read(data)
}

func (r *input) fill() {
	window, err := r.in.Peek(r.in.Size())
	if r.err = err; err == nil {
		window = window[:safeEnd(window)]
	}
	for text := CleanText(string(window)); text != ""; {
		text = text[r.step(text):]
	}
	_, _ = r.in.Discard(len(window)) // they were peeked at
	switch {
	case errors.Is(err, io.EOF):
	case r.closer == "":
		r.out.WriteString("<!---->")
	case r.closer == "]]>":
		r.out.WriteString("]]><![CDATA[")
	case r.tag > maxTag:
		r.err = fmt.Errorf("a tag is longer than %s", console.Size(maxTag))
	case r.value > maxText && !r.cutting:
		r.out.WriteString(" [gpushard: the rest is cut]")
		r.cutting = true
	}
}

// safeEnd returns where a full window can be cut without splitting a marker, a reference or a character.
func safeEnd(window []byte) int {
	if i := bytes.LastIndexByte(window, '<'); i > 0 {
		return i
	}
	tail := len(window) - maxReference
	if i := bytes.LastIndexAny(window[tail:], "&\x1b"); i >= 0 {
		return tail + i
	}
	end := len(window) - 1
	for end > tail && !utf8.RuneStart(window[end]) {
		end--
	}
	for range len("]]") {
		if strings.IndexByte("]-?\r", window[end-1]) >= 0 {
			end--
		}
	}
	return end
}

// step passes on text up to the next change of construct, and returns how much that was.
func (r *input) step(text string) int {
	switch r.closer {
	case "":
		before, _, found := strings.Cut(text, "<")
		r.out.WriteString(replaceForbiddenReferences(before))
		if !found {
			return len(text)
		}
		return len(before) + r.enter(text[len(before):])
	case ">":
		i := strings.IndexAny(text, `>"'`)
		if i < 0 {
			i = len(text) - 1
		} else if r.closer = text[i : i+1]; r.closer == ">" {
			r.closer, r.tag = "", -i-1
		}
		r.out.WriteString(text[:i+1])
		r.tag += i + 1
		return i + 1
	}
	inside, after, closed := strings.Cut(text, r.closer)
	next := ""
	switch r.closer {
	case "]]>":
		r.out.WriteString(text[:len(text)-len(after)])
	case `"`, `'`:
		if next = ">"; !r.cutting {
			r.out.WriteString(replaceForbiddenReferences(inside))
			r.tag, r.value = r.tag+len(inside), r.value+len(inside)
		}
		if closed {
			r.out.WriteString(r.closer)
		}
	}
	if closed {
		r.closer, r.value, r.cutting = next, 0, false
	}
	return len(text) - len(after)
}

// enter reads the marker that starts a construct, and returns its length.
func (r *input) enter(text string) int {
	switch {
	case strings.HasPrefix(text, "<!--"):
		r.closer = "-->"
		return len("<!--")
	case strings.HasPrefix(text, "<?"):
		r.closer = "?>"
		return len("<?")
	case strings.HasPrefix(text, "<![CDATA["):
		r.closer = "]]>"
		r.out.WriteString("<![CDATA[")
		return len("<![CDATA[")
	}
	r.closer = ">"
	r.out.WriteByte('<')
	return 1
}

const maxReference = 16

// replaceForbiddenReferences deals with references such as "&#x1B;", which some frameworks write
// though XML forbids them.
func replaceForbiddenReferences(text string) string {
	if !strings.Contains(text, "&#") {
		return text
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "&#")
		if out.WriteString(before); !found {
			return out.String()
		}
		if n := forbiddenReferenceLength(after); n > 0 {
			out.WriteRune(utf8.RuneError)
			after = after[n:]
		} else {
			out.WriteString("&#")
		}
		text = after
	}
}

// forbiddenReferenceLength is given what follows "&#", and returns 0 unless that names a forbidden character.
func forbiddenReferenceLength(text string) int {
	number, _, ok := strings.Cut(text[:min(len(text), maxReference)], ";")
	digits, base := number, 10
	if hex, isHex := strings.CutPrefix(digits, "x"); isHex {
		digits, base = hex, 16
	}
	if code, err := strconv.ParseInt(digits, base, 32); !ok || err != nil || allowed(rune(code)) {
		return 0
	}
	return len(number) + 1
}
