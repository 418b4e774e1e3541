package metric

import (
	"bytes"
	"fmt"
	"sync"
)

const (
	// window is how much of one line is kept. A longer line is searched in overlapping pieces.
	window = 64 << 10
	// margin is the longest match that is sure to be found in such a line.
	margin = 4 << 10
)

var colorCode = lazyRegexp("\x1b\\[[0-9;]*[mK]")

// Scanner is an io.Writer that finds a pattern's last match in one command's output, in bounded
// memory. The last is taken because programs print their warm-up first. It is safe for concurrent use.
type Scanner struct {
	pattern *Pattern
	each    func(Match)

	mu   sync.Mutex
	line []byte
	skip int // bytes at the start of line that an earlier piece has covered
	last *Match
	// otherLabel is that of an earlier match, if it differs from the last one's.
	otherLabel string
}

// NewScanner returns a scanner for one run of a command.
func (p *Pattern) NewScanner() *Scanner { return &Scanner{pattern: p} }

// NewStream returns a scanner that passes on every match as soon as its line has ended.
func (p *Pattern) NewStream(each func(Match)) *Scanner { return &Scanner{pattern: p, each: each} }

// Write never fails.
func (s *Scanner) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for rest := data; len(rest) > 0; {
		piece := rest[:min(len(rest), window-len(s.line))]
		if end := bytes.IndexAny(piece, "\r\n"); end >= 0 {
			s.line = append(s.line, piece[:end]...)
			s.endLine()
			rest = rest[end+1:]
			continue
		}
		s.line, rest = append(s.line, piece...), rest[len(piece):]
		if len(s.line) == window {
			s.search(window - margin)
			s.line, s.skip = append(s.line[:0], s.line[window-2*margin:]...), margin
		}
	}
	return len(data), nil
}

// Flush reads a last line that has no line end. A command that died may have cut that line short.
func (s *Scanner) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLine()
}

// Value ends the output and returns its number. No match, NaN and infinities are errors.
func (s *Scanner) Value() (Value, error) {
	s.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil {
		return Value{}, fmt.Errorf("no line of the output matches %s '%s'", s.pattern.flag, s.pattern)
	}
	return s.last.Value, s.last.Err
}

// Ambiguity returns a warning if Value passed over lines that seem to be about something else, or "".
func (s *Scanner) Ambiguity() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.otherLabel == "" {
		return ""
	}
	return fmt.Sprintf("%s '%s' matches lines of different names, such as %q and %q, and only the last counts",
		s.pattern.flag, s.pattern, s.otherLabel, s.last.Label)
}

func (s *Scanner) endLine() {
	if len(s.line) > 0 {
		s.search(len(s.line))
	}
	s.line, s.skip = s.line[:0], 0
}

// search reads the matches that start between skip and limit.
func (s *Scanner) search(limit int) {
	line := s.line
	if s.skip == 0 && limit == len(line) && bytes.IndexByte(line, '\x1b') >= 0 {
		line = colorCode().ReplaceAll(line, nil)
	}
	text := ""
	for _, match := range s.pattern.expression.FindAllSubmatchIndex(line, -1) {
		if match[0] < s.skip || match[0] >= limit || match[1] == match[0] {
			continue
		}
		firstOfLine := text == ""
		if firstOfLine {
			text = string(line)
		}
		found := s.pattern.interpret(text, match)
		if !firstOfLine && !s.pattern.Labelled() {
			found.Label = s.last.Label
		}
		if s.last != nil && s.last.Label != found.Label && s.last.Label != "" {
			s.otherLabel = s.last.Label
		}
		if s.last = &found; s.each != nil {
			s.each(found)
		}
	}
}
