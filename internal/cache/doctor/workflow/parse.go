package workflow

import (
	"errors"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const maxRepairs = 200

// parse reads a script. If it cannot, it returns the line at which it gave up, and not the parser's
// message, which may quote a secret.
//
// The parser takes every subscript for arithmetic, and so refuses a key of an associative array such
// as [x86_64 GNU/Linux], which bash accepts. No subscript is evaluated here, so 0 can stand for it.
func (s *shell) parse(text string) (file *syntax.File, badLine int) {
	for range maxRepairs {
		file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
		if err == nil {
			return file, 0
		}
		failure, ok := errors.AsType[syntax.ParseError](err)
		if badLine = max(int(failure.Pos.Line()), 1); !ok || !s.spend(len(text)/256) {
			break
		}
		if text, ok = withoutSubscriptAt(text, int(failure.Pos.Offset())); !ok {
			break
		}
	}
	return nil, badLine
}

func withoutSubscriptAt(text string, offset int) (string, bool) {
	open := strings.LastIndexByte(text[:min(offset+1, len(text))], '[')
	key, rest, closed := strings.Cut(text[open+1:], "]")
	if open < 0 || !closed || key == "0" || strings.Contains(key, "\n") || open+len(key)+1 < offset {
		return text, false
	}
	return text[:open] + "[0]" + rest, true
}
