package execlog

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

const maxJSONDepth = 32

// scanner reads JSON in place. Logs reach gigabytes, and general decoders, which copy or validate
// every string, are several times slower. After an error, every method returns at once.
type scanner struct {
	data []byte
	pos  int
	// err is errTruncated when the data ran out, which more data may cure.
	err error
	// unescaped holds the strings that could not be returned in place.
	unescaped []byte
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.pos = len(s.data)
}

// peek returns the next byte that is not white space.
func (s *scanner) peek() byte {
	data := s.data
	for i := s.pos; i < len(data); i++ {
		if c := data[i]; c > ' ' {
			s.pos = i
			return c
		} else if c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			s.fail(errMalformed)
			return 0
		}
	}
	s.fail(errTruncated)
	return 0
}

func (s *scanner) expect(c byte) bool {
	if s.peek() != c {
		s.fail(errMalformed)
		return false
	}
	s.pos++
	return true
}

// more steps to the next member of an object or array, or past the closing byte.
func (s *scanner) more(closing byte) bool {
	switch s.peek() {
	case closing:
		s.pos++
		return false
	case ',':
		s.pos++
	}
	return s.err == nil
}

func (s *scanner) key() []byte {
	// Keys are short, and for those a plain loop beats the searches in text.
	if s.peek() == '"' {
		rest := s.data[s.pos+1:]
		for i := 0; i+1 < len(rest) && rest[i] != '\\'; i++ {
			if rest[i] == '"' && rest[i+1] == ':' {
				s.pos += i + 3
				return rest[:i]
			} else if rest[i] == '"' {
				break
			}
		}
	}
	key := s.text()
	s.expect(':')
	return key
}

func (s *scanner) text() []byte {
	if !s.expect('"') {
		return nil
	}
	rest := s.data[s.pos:]
	end := bytes.IndexByte(rest, '"')
	if end < 0 {
		s.fail(errTruncated)
		return nil
	}
	if bytes.IndexByte(rest[:end], '\\') >= 0 {
		return s.escapedText()
	}
	s.pos += end + 1
	return rest[:end]
}

func (s *scanner) escapedText() []byte {
	start := len(s.unescaped)
	for {
		rest := s.data[s.pos:]
		i := 0
		for i < len(rest) && rest[i] != '"' && rest[i] != '\\' {
			i++
		}
		s.unescaped = append(s.unescaped, rest[:i]...)
		if i < len(rest) && rest[i] == '"' {
			s.pos += i + 1
			return s.unescaped[start:]
		}
		// The longest escape, a surrogate pair, fills 12 bytes; fewer are left only at a record's end.
		char, size := unescape(rest[i:])
		if size == 0 && len(rest)-i < 12 {
			s.fail(errTruncated)
			return nil
		} else if size == 0 {
			s.fail(errMalformed)
			return nil
		}
		s.unescaped = utf8.AppendRune(s.unescaped, char)
		s.pos += i + size
	}
}

// unescape decodes the escape that starts text. The size is 0 if there is none.
func unescape(text []byte) (char rune, size int) {
	if len(text) < 2 {
		return 0, 0
	}
	if i := bytes.IndexByte([]byte(`"\/bfnrt`), text[1]); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i]), 2
	}
	char, ok := codeUnit(text)
	if !ok {
		return 0, 0
	}
	if utf16.IsSurrogate(char) {
		if low, ok := codeUnit(text[6:]); ok {
			return utf16.DecodeRune(char, low), 12
		}
	}
	return char, 6
}

func codeUnit(text []byte) (rune, bool) {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(unit), err == nil
}

// scalar returns a string's content, or a number, true, false or null as written.
func (s *scanner) scalar() []byte {
	if s.peek() == '"' {
		return s.text()
	}
	rest := s.data[s.pos:]
	for i, c := range rest {
		if c <= ' ' || c == ',' || c == '}' || c == ']' {
			if s.pos += i; i == 0 {
				s.fail(errMalformed)
			}
			return rest[:i]
		}
	}
	s.fail(errTruncated)
	return nil
}

func (s *scanner) boolean() bool { return string(s.scalar()) == "true" }

func (s *scanner) integer() int64 {
	n, _ := strconv.ParseInt(string(s.scalar()), 10, 64)
	return n
}

// open enters an object or array, and reports false for null.
func (s *scanner) open(opening byte) bool {
	if s.peek() == 'n' {
		s.scalar()
		return false
	}
	return s.expect(opening)
}

func (s *scanner) skip(depth int) {
	switch c := s.peek(); {
	case depth > maxJSONDepth:
		s.fail(errMalformed)
	case c == '{':
		for s.pos++; s.more('}'); s.skip(depth + 1) {
			s.key()
		}
	case c == '[':
		for s.pos++; s.more(']'); {
			s.skip(depth + 1)
		}
	default:
		s.scalar()
	}
}
