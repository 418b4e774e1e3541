package bazelrc

import "strings"

// rcLine is one logical line of an rc file.
type rcLine struct {
	words []string
	// numbers holds the physical line on which each word starts.
	numbers []int
}

// splitLines cuts an rc file into words. The rules only look like a shell's: a backslash escapes
// even in single quotes, "#" starts a comment even inside a word, a comment can be continued,
// empty words vanish, and the end of a line closes a quote.
func splitLines(text string) []rcLine {
	var s splitter
	for i, number := 0, 1; i < len(text); i++ {
		switch {
		case strings.HasPrefix(text[i:], "\\\n"):
			i, number = i+1, number+1
		case strings.HasPrefix(text[i:], "\\\r\n"):
			i, number = i+2, number+1
		case text[i] == '\n':
			s.endLine()
			number++
		case strings.HasPrefix(text[i:], "\r\n"):
		default:
			s.add(text[i], number)
		}
	}
	s.endLine()
	return s.lines
}

type splitter struct {
	lines            []rcLine
	line             rcLine
	word             []byte
	quote            byte
	escaped, comment bool
}

func (s *splitter) add(c byte, number int) {
	switch {
	case s.comment:
	case s.escaped:
		s.escaped = false
		s.keep(c, number)
	case c == '\\':
		s.escaped = true
	case s.quote != 0 && c == s.quote:
		s.quote = 0
	case s.quote != 0:
		s.keep(c, number)
	case c == '\'' || c == '"':
		s.quote = c
	case c == '#':
		s.comment = true
	case c == ' ' || c == '\t' || c == '\r':
		s.endWord()
	default:
		s.keep(c, number)
	}
}

func (s *splitter) keep(c byte, number int) {
	if len(s.word) == 0 {
		s.line.numbers = append(s.line.numbers, number)
	}
	s.word = append(s.word, c)
}

func (s *splitter) endWord() {
	if len(s.word) > 0 {
		s.line.words = append(s.line.words, string(s.word))
		s.word = s.word[:0]
	}
}

func (s *splitter) endLine() {
	s.endWord()
	if len(s.line.words) > 0 {
		s.lines = append(s.lines, s.line)
	}
	*s = splitter{lines: s.lines, word: s.word}
}

// Quote returns word as an rc file must spell it. No spelling keeps a line break.
func Quote(word string) string {
	if !strings.ContainsAny(word, " \t\r#'\"\\") {
		return word
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(word) + `"`
}
