package ctest

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpushard/internal/engine/runner"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// readsOutput reports whether ctest's verdict depends on what the test prints.
func (t *test) readsOutput() bool {
	return len(t.Pass)+len(t.Fail)+len(t.Skip) > 0 || t.AfterMatch != nil
}

// judge gives the verdict that ctest will, since a retry has to be decided before ctest hears of the attempt.
func (t *test) judge(outcome proc.Outcome, output []byte) runner.Verdict {
	v := runner.Verdict{Outcome: outcome, Status: result.Failed}
	if outcome.Signal != 0 || outcome.Err != nil || outcome.Stopped { // no property excuses these
		return runner.Verdict{Outcome: outcome}
	}
	if t.readsOutput() {
		output = asCtestReads(output)
	}
	skip, skipMatched := firstMatch(t.Skip, output)
	if skipMatched || t.SkipCode != nil && *t.SkipCode == outcome.ExitCode {
		v.Status, v.Skips, v.Message = result.Skipped, lastLines(output), fmt.Sprintf("SKIP_RETURN_CODE %d", outcome.ExitCode)
		if skipMatched {
			v.Message = fmt.Sprintf("SKIP_REGULAR_EXPRESSION %q matched", skip)
		}
		return v
	}
	_, passMatched := firstMatch(t.Pass, output)
	if fail, matched := firstMatch(t.Fail, output); matched {
		v.Message = fmt.Sprintf("FAIL_REGULAR_EXPRESSION %q matched", fail)
	} else if len(t.Pass) > 0 && !passMatched {
		v.Message = fmt.Sprintf("PASS_REGULAR_EXPRESSION %q did not match", strings.Join(t.Pass, ";"))
	} else if len(t.Pass) == 0 && outcome.ExitCode != 0 {
		v.Message = fmt.Sprintf("exited with code %d", outcome.ExitCode)
	}
	switch succeeded := v.Message == ""; {
	case succeeded != t.WillFail:
		v.Status, v.Message = result.Passed, ""
	case succeeded:
		v.Message = "it succeeded, although it has WILL_FAIL"
	}
	return v
}

// lastLines returns the end of a skipped test's output, where it gives its reason.
func lastLines(output []byte) []string {
	const maxBytes, maxLines = 4 << 10, 5
	lines := strings.Split(strings.TrimSpace(string(output[max(len(output)-maxBytes, 0):])), "\n")
	return lines[max(len(lines)-maxLines, 0):]
}

// asCtestReads returns the text that ctest matches against: whole lines, without their carriage
// returns, and without those that carry a label or a status for ctest.
func asCtestReads(output []byte) (text []byte) {
	for line := range bytes.Lines(bytes.ReplaceAll(output, []byte{0}, []byte{'\n'})) {
		if body, whole := bytes.CutSuffix(line, []byte{'\n'}); whole {
			line = bytes.TrimRight(body, "\r")
		}
		if !bytes.Contains(line, []byte("</CTestDetails>")) && !bytes.Contains(line, []byte("</CTestLabel>")) {
			text = append(append(text, line...), '\n')
		}
	}
	return text
}

func firstMatch(patterns []string, text []byte) (pattern string, found bool) {
	i := slices.IndexFunc(patterns, func(pattern string) bool {
		expression, err := regexp.Compile(translate(pattern))
		return err == nil && expression.Match(text) // in ctest too, a bad pattern matches nothing
	})
	if i < 0 {
		return "", false
	}
	return patterns[i], true
}

// translate rewrites one of CMake's regular expressions for Go. There a dot matches a newline, braces
// are plain text, and a backslash only quotes the next character, except in brackets, where it is itself.
func translate(pattern string) string {
	var out strings.Builder
	out.WriteString("(?s)")
	chars := []rune(pattern)
	for i := 0; i < len(chars); i++ {
		switch char := chars[i]; {
		case char == '\\' && i+1 < len(chars):
			i++
			out.WriteString(regexp.QuoteMeta(string(chars[i])))
		case char == '{' || char == '}':
			out.WriteString(`\` + string(char))
		case char == '[':
			out.WriteRune(char)
			if i++; i < len(chars) && chars[i] == '^' {
				out.WriteRune('^')
				i++
			}
			for first := i; i < len(chars) && (chars[i] != ']' || i == first); i++ {
				if strings.ContainsRune(`\[]`, chars[i]) {
					out.WriteRune('\\')
				}
				out.WriteRune(chars[i])
			}
			if i < len(chars) {
				out.WriteRune(']')
			}
		default:
			out.WriteRune(char)
		}
	}
	return out.String()
}
