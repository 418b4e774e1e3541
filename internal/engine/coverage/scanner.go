package coverage

import (
	"bytes"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/report/junit"
	"gpushard/internal/result"
)

const (
	// maxLine is how much of a line or a reason is read, and maxReason how much of it is kept.
	maxLine   = 4 << 10
	maxReason = 240
	// maxReasonLines is how many lines of a reason are read from a test's output.
	maxReasonLines = 5
	// maxShortfalls is how many different reasons an attempt's record holds.
	maxShortfalls = 20
)

// Scanner is an io.Writer that finds skips in one stream of a test's output, in bounded memory.
type Scanner struct {
	line []byte
	// reasonLines is how many more lines may hold a reason. googletest's "FILE:LINE: Skipped" and
	// Catch2's "FILE:LINE: SKIPPED:" have theirs below them, up to a blank line or the next case.
	reasonLines int
	found       shortfalls
}

// Write never fails.
func (s *Scanner) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		if len(s.line) == 0 && s.reasonLines == 0 && !mentionsSkip(rest) {
			rest = rest[bytes.LastIndexByte(rest, '\n')+1:] // most output is passed over whole
		}
		part, after, ended := bytes.Cut(rest, []byte("\n"))
		s.line = append(s.line, part[:min(len(part), maxLine-len(s.line))]...)
		if rest = after; ended {
			s.endLine()
		}
	}
	return len(data), nil
}

// Add takes the reasons of skips from a tool that knows them.
func (s *Scanner) Add(reasons ...string) {
	for _, reason := range reasons {
		s.found.add("", reason)
	}
}

func mentionsSkip(text []byte) bool {
	return bytes.Contains(text, []byte("kip")) || bytes.Contains(text, []byte("KIP"))
}

func (s *Scanner) endLine() {
	line := bytes.TrimSpace(s.line)
	if len(line) == 0 && s.reasonLines < maxReasonLines || bytes.HasPrefix(line, []byte("[  ")) {
		s.reasonLines = 0
	}
	if s.reasonLines > 0 {
		s.reasonLines--
		s.found.add("", string(line))
	} else if mentionsSkip(line) {
		s.found.add("", reasonIn(string(line)))
	}
	if bytes.HasSuffix(line, []byte(": Skipped")) || bytes.HasSuffix(line, []byte(": SKIPPED:")) {
		s.reasonLines = maxReasonLines
	}
	s.line = s.line[:0]
}

// reasonIn leaves out the name of the case, which may speak of several GPUs whatever it skipped for.
func reasonIn(line string) string {
	if _, rest, ok := strings.Cut(line, "[  SKIPPED ] "); ok { // googletest and absltest
		_, reason, _ := strings.Cut(rest, " ")
		return strings.TrimPrefix(reason, "- ")
	}
	for _, marker := range []string{"... skipped ", " SKIPPED "} { // unittest and pytest
		if _, reason, ok := strings.Cut(line, marker); ok {
			return reason
		}
	}
	if strings.HasPrefix(line, "[") && strings.Contains(line[:min(len(line), len("[ RUN      ] "))], " ] ") {
		return "" // googletest's progress, for a case with "skip" in its name
	}
	return line
}

// Find returns the cases of an attempt that skipped for want of devices or memory, one for each
// reason. It reads the framework's JUnit XML, and the output if that shows none.
func Find(attempt result.Attempt, streams ...*Scanner) []result.Shortfall {
	var found shortfalls
	if attempt.FrameworkParsed != nil || bytes.Contains(attempt.FrameworkXML, []byte("skipped")) {
		for suite := range junit.AttemptSuites(attempt) {
			for _, c := range suite.Cases {
				for _, outcome := range c.Outcomes {
					if outcome.Kind == junit.Skipped {
						found.add(c.Classname+"."+c.Name, xmlReason(outcome))
					}
				}
			}
		}
	}
	if len(found) > 0 {
		return found
	}
	for _, stream := range streams {
		stream.endLine()
		for _, shortfall := range stream.found {
			found.add("", shortfall.Reason)
		}
	}
	return found
}

// xmlReason leaves out the "FILE:LINE" with which googletest starts a message.
func xmlReason(outcome junit.Outcome) string {
	reason := outcome.Message
	if strings.TrimSpace(reason) == "" || Wants(reason[:min(len(reason), maxLine)]) == "" {
		reason = outcome.Text
	}
	words := strings.Fields(reason[:min(len(reason), maxLine)])
	if len(words) > 0 && strings.Contains(words[0], ":") && strings.Contains(words[0], ".") {
		words = words[1:]
	}
	return strings.Join(words, " ")
}

type shortfalls []result.Shortfall

func (s *shortfalls) add(name, reason string) {
	if len(*s) == maxShortfalls || reason == "" {
		return
	}
	lacking := Wants(reason)
	if lacking == "" {
		return
	}
	reason = result.CutMiddle(console.Printable(reason), maxReason)
	reason = strings.Join(strings.Fields(reason), " ")
	if !slices.ContainsFunc(*s, func(known result.Shortfall) bool { return known.Reason == reason }) {
		*s = append(*s, result.Shortfall{Case: name, Reason: reason, Of: lacking})
	}
}
