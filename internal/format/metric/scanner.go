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

	mu      sync.Mutex
	line    []byte
	skip    int // bytes at the start of line that an earlier piece has covered
	matched bool
	value   Value
	err     error
}

// NewScanner returns a scanner for one run of a command.
func (p *Pattern) NewScanner() *Scanner { return &Scanner{pattern: p} }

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

// Value ends the output and returns its number. No match, NaN and infinities are errors.
func (s *Scanner) Value() (Value, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLine()
	if !s.matched {
		return Value{}, fmt.Errorf("no line of the output matches --metric '%s'", s.pattern)
	}
	return s.value, s.err
}

func (s *Scanner) endLine() {
	if len(s.line) > 0 {
		s.search(len(s.line))
	}
	s.line, s.skip = s.line[:0], 0
}

// search keeps the last match that starts between skip and limit.
func (s *Scanner) search(limit int) {
	line := s.line
	if s.skip == 0 && limit == len(line) && bytes.IndexByte(line, '\x1b') >= 0 {
		line = colorCode().ReplaceAll(line, nil)
	}
	var last []int
	for _, match := range s.pattern.expression.FindAllSubmatchIndex(line, -1) {
		if match[0] >= s.skip && match[0] < limit && match[1] > match[0] {
			last = match
		}
	}
	if last != nil {
		s.matched = true
		s.value, s.err = s.pattern.read(string(line), last)
	}
}
