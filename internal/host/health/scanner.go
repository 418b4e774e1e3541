package health

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/result"
)

const (
	// A line longer than maxLine is scanned in pieces that overlap.
	maxLine = 16 << 10
	overlap = 512
	// maxQuote bounds the line that a verdict quotes.
	maxQuote = 240

	shortestMessage = 8
	gramSize        = 4
	hashBits        = 15
	// stride is the widest step at which a probe still lands inside every message.
	stride = shortestMessage - gramSize + 1
)

// Patterns are the user's own messages, which beat the built-in ones on a line that both match.
type Patterns []pattern

type pattern struct {
	regex *regexp.Regexp
	sign  sign
}

// CompilePatterns prepares the [[pattern]] entries of the settings.
func CompilePatterns(entries []config.Pattern) (Patterns, error) {
	var patterns Patterns
	for _, entry := range entries {
		regex, err := regexp.Compile(entry.Regex)
		if err != nil {
			return nil, fmt.Errorf("[[pattern]]: %w", err)
		}
		patterns = append(patterns, pattern{regex, signSetup + sign(slices.Index(causes[signSetup:], entry.Cause))})
	}
	return patterns, nil
}

// Scanner is an io.Writer that looks for known messages in one stream, in bounded memory.
type Scanner struct {
	patterns Patterns
	pending  []byte
	finding
	// beforeCase is what had been found when googletest started its current case, and nil outside one.
	beforeCase *finding
}

// finding is the greatest sign so far, and the first line that showed it.
type finding struct {
	sign sign
	line string
}

// NewScanner returns a scanner for one stream of one attempt.
func NewScanner(patterns Patterns) *Scanner { return &Scanner{patterns: patterns} }

// Write never fails.
func (s *Scanner) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, 4*maxLine) {
		s.pending = append(s.pending, piece...)
		scanned := bytes.LastIndexByte(s.pending, '\n') + 1
		kept := scanned
		if len(s.pending)-scanned > maxLine {
			scanned, kept = len(s.pending), len(s.pending)-overlap
		}
		s.scan(s.pending[:scanned])
		s.pending = s.pending[:copy(s.pending, s.pending[kept:])]
	}
	return len(data), nil
}

// Classify says whose fault a failure with the scanned output is, and quotes the line that shows it, if any.
func Classify(streams ...*Scanner) (cause result.Cause, line string) {
	greatest := signNone
	for _, s := range streams {
		s.scan(s.pending)
		if s.sign > greatest {
			greatest, line = s.sign, s.line
		}
	}
	return causes[greatest], line
}

// scan forgets what googletest's passing cases print, since they may provoke an error on purpose.
func (s *Scanner) scan(text []byte) {
	for len(text) > 0 {
		if bytes.HasPrefix(text, []byte(casePassed)) && s.beforeCase != nil {
			s.finding, s.beforeCase = *s.beforeCase, nil
		}
		end := len(text)
		if next := indexOfPass(text[1:]); next >= 0 {
			end = next + 1
		}
		part := text[:end]
		// Only the last start before a pass matters. The search forwards is far quicker at finding none.
		if text = text[end:]; bytes.Contains(part, []byte(caseStarts)) {
			start := bytes.LastIndex(part, []byte(caseStarts))
			s.scanLines(part[:start])
			s.beforeCase, part = new(s.finding), part[start:]
		}
		s.scanLines(part)
	}
}

// indexOfPass finds casePassed by its "OK", since a search is as slow as its first byte is common.
func indexOfPass(text []byte) int {
	lead := strings.Index(casePassed, "OK")
	for from := 0; ; from++ {
		next := bytes.Index(text[from:], []byte(casePassed[lead:]))
		if next < 0 {
			return -1
		}
		if from += next; bytes.HasSuffix(text[:from], []byte(casePassed[:lead])) {
			return from - lead
		}
	}
}

func (s *Scanner) scanLines(text []byte) {
	if len(s.patterns) > 0 {
		for line := range bytes.Lines(text) {
			if line = bytes.TrimRight(line, "\r\n"); !s.matchPatterns(line) {
				s.scanForMessages(line)
			}
		}
		return
	}
	s.scanForMessages(text)
}

func (s *Scanner) matchPatterns(line []byte) bool {
	for _, pattern := range s.patterns {
		if at := pattern.regex.FindIndex(line); at != nil {
			s.note(pattern.sign, line, at[0])
			return true
		}
	}
	return false
}

// gramIndex finds messages by their first few four-byte runs. One look-up in five bytes keeps up
// with a test that prints gigabytes; a search for each message does not.
type gramIndex struct {
	// first and next chain the runs that have one hash. Run r is at offset r%stride of message
	// r/stride, and is stored as r+1.
	first [1 << hashBits]uint16
	next  [len(messages) * stride]uint16
}

const _ = uint16(len(messages) * stride) // every run has a number

var grams = sync.OnceValue(func() *gramIndex {
	var index gramIndex
	for run := range index.next {
		hash := gramHash([]byte(messages[run/stride].text[run%stride:][:gramSize]))
		index.next[run], index.first[hash] = index.first[hash], uint16(run+1)
	}
	return &index
})

func gramHash(text []byte) uint32 {
	return binary.LittleEndian.Uint32(text) * 2654435761 >> (32 - hashBits)
}

// skipMisses passes over probes that start no chain. Nearly all output goes no further than this,
// so it takes four at a time while it can.
func (index *gramIndex) skipMisses(text []byte, probe int) int {
	for ; probe+4*stride <= len(text); probe += 4 * stride {
		four := (*[4 * stride]byte)(text[probe:])
		if index.first[gramHash(four[:])]|index.first[gramHash(four[stride:])]|
			index.first[gramHash(four[2*stride:])]|index.first[gramHash(four[3*stride:])] != 0 {
			break
		}
	}
	for probe+gramSize <= len(text) && index.first[gramHash(text[probe:])] == 0 {
		probe += stride
	}
	return probe
}

func (s *Scanner) scanForMessages(text []byte) {
	if len(text) < shortestMessage {
		return
	}
	index := grams()
	for probe := 0; ; probe += stride {
		if probe = index.skipMisses(text, probe); probe+gramSize > len(text) {
			return
		}
		for run := int(index.first[gramHash(text[probe:])]) - 1; run >= 0; run = int(index.next[run]) - 1 {
			message, start := &messages[run/stride], probe-run%stride
			if end := start + len(message.text); start >= 0 && end <= len(text) && string(text[start:end]) == message.text &&
				message.sign > s.sign && isOfTheGPU(text, start) {
				s.note(message.sign, text, start)
			}
		}
	}
}

func isOfTheGPU(text []byte, at int) bool {
	line := lineAround(text, at)
	return !slices.ContainsFunc(notOfTheGPU[:], func(mark string) bool { return bytes.Contains(line, []byte(mark)) })
}

// lineAround returns as much of the line at an offset as a verdict quotes.
func lineAround(text []byte, at int) []byte {
	start := max(at-maxQuote/2, 0)
	start += bytes.LastIndexByte(text[start:at], '\n') + 1
	line, _, _ := bytes.Cut(text[start:min(len(text), start+maxQuote)], []byte("\n"))
	return line
}

// note keeps the first line that shows the greatest sign.
func (s *Scanner) note(found sign, text []byte, at int) {
	if found <= s.sign {
		return
	}
	s.sign, s.line = found, strings.TrimSpace(console.Printable(string(lineAround(text, at))))
}
