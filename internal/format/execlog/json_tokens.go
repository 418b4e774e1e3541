package execlog

import (
	"bytes"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// jsonTokens walks a stream of JSON values. After an error, every method returns at once.
type jsonTokens struct {
	decoder *jsontext.Decoder
	input   *recordLimiter
	// err is io.EOF when the stream ended between values.
	err error
	// texts holds the strings of the current record, since the decoder reuses its buffer.
	texts []byte
}

func newJSONTokens(input io.Reader) *jsonTokens {
	limited := &recordLimiter{input: input}
	// Bazel passes on the bytes of file names as they are, and the search for duplicates is slow.
	return &jsonTokens{input: limited, decoder: jsontext.NewDecoder(limited, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))}
}

// startRecord frees the strings that were returned so far.
func (t *jsonTokens) startRecord() { t.texts, t.input.read = t.texts[:0], 0 }

// members yields the names in an object, or none for null. The caller reads each value.
func (t *jsonTokens) members(yield func(name []byte) bool) {
	for open := t.open('{'); open && t.more('}'); {
		if name := t.value(); t.err != nil || !yield(name[1:len(name)-1]) {
			return
		}
	}
}

// elements yields before each element of an array, or never for null. The caller reads each one.
func (t *jsonTokens) elements(yield func() bool) {
	for open := t.open('['); open && t.more(']'); {
		if !yield() {
			return
		}
	}
}

func (t *jsonTokens) open(opening jsontext.Kind) bool {
	kind := t.token()
	if t.err == nil && kind != opening && kind != 'n' {
		t.err = errMalformed
	}
	return kind == opening
}

// more reports whether an object or array goes on, and otherwise steps past its end.
func (t *jsonTokens) more(closing jsontext.Kind) bool {
	if t.err != nil {
		return false
	}
	if kind := t.decoder.PeekKind(); kind != closing && kind != 0 {
		return true
	}
	t.token()
	return false
}

func (t *jsonTokens) token() jsontext.Kind {
	var token jsontext.Token
	if t.err == nil {
		token, t.err = t.decoder.ReadToken()
	}
	return token.Kind()
}

// value returns the next value as it is written, valid until the next call.
func (t *jsonTokens) value() (value []byte) {
	if t.err == nil {
		value, t.err = t.decoder.ReadValue()
	}
	return value
}

// text returns the next value, which must be a string.
func (t *jsonTokens) text() []byte {
	quoted, start := t.value(), len(t.texts)
	switch {
	case t.err != nil:
	case quoted[0] != '"':
		t.err = errMalformed
	case bytes.IndexByte(quoted, '\\') < 0:
		t.texts = append(t.texts, quoted[1:len(quoted)-1]...)
	default:
		t.texts, _ = jsontext.AppendUnquote(t.texts, quoted) // its one complaint, of invalid UTF-8, loses nothing else
	}
	return t.texts[start:]
}

// recordLimiter refuses a record over MaxRecordBytes before the decoder holds all of it.
type recordLimiter struct {
	input io.Reader
	read  int
}

func (l *recordLimiter) Read(data []byte) (int, error) {
	if l.read > MaxRecordBytes {
		return 0, recordTooLarge()
	}
	n, err := l.input.Read(data[:min(len(data), 1<<20)])
	l.read += n
	return n, err
}
