package shell

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// script is shell text with markers. The argument of a `sh -c` in it is a script of its own, since
// a value that the outer shell put there would be evaluated by the inner one.
type script struct {
	text   string
	nested []nestedScript
}

type nestedScript struct {
	start, end int
	script     script
}

func (s script) render(fill func(string) string) string {
	var out strings.Builder
	done := 0
	for _, inner := range s.nested {
		out.WriteString(fill(s.text[done:inner.start]))
		out.WriteString(singleQuote(inner.script.render(fill)))
		done = inner.end
	}
	out.WriteString(fill(s.text[done:]))
	return out.String()
}

// scriptArgument returns the word that a shell named in call runs with -c, or nil.
func scriptArgument(call *syntax.CallExpr) *syntax.Word {
	inShell, sawC := false, false
	for i, word := range call.Args {
		switch text := word.Lit(); {
		case !inShell:
			inShell = slices.Contains([]string{"sh", "bash", "dash", "ksh", "zsh"}, filepath.Base(text))
		case strings.HasPrefix(text, "-"):
			sawC = sawC || !strings.HasPrefix(text, "--") && strings.Contains(text, "c")
		case strings.HasPrefix(call.Args[i-1].Lit(), "-") && strings.HasSuffix(call.Args[i-1].Lit(), "o"):
			// The argument of -o, as in `bash -eo pipefail -c`.
		case sawC:
			return word
		default:
			inShell = false
		}
	}
	return nil
}

// isEvaluated reports whether a shell will read the argument as code.
func isEvaluated(call *syntax.CallExpr, argument syntax.Node) bool {
	if len(call.Args) == 0 {
		return false
	}
	return slices.Contains([]string{"eval", "trap", "ssh"}, filepath.Base(call.Args[0].Lit())) || scriptArgument(call) == argument
}

// innerScriptText returns the script that node holds, if it is the fixed argument of a `sh -c`
// that inherits the variables in which values travel.
func innerScriptText(node syntax.Node, path []syntax.Node, source string) (string, bool) {
	word, ok := node.(*syntax.Word)
	if !ok {
		return "", false
	}
	call, ok := path[len(path)-1].(*syntax.CallExpr)
	if !ok || scriptArgument(call) != word || !keepsEnvironment(call.Args[0].Lit()) {
		return "", false
	}
	text := source[word.Pos().Offset():word.End().Offset()]
	// Offsets inside backquotes do not count their backslashes.
	inBackquotes := slices.ContainsFunc(path, func(n syntax.Node) bool {
		substitution, ok := n.(*syntax.CmdSubst)
		return ok && substitution.Backquotes
	})
	if inBackquotes || !strings.Contains(text, markerPrefix) || !isFixed(word.Parts) || strings.Contains(text, "\\\n") {
		return "", false
	}
	words, err := Words(text)
	if err != nil || len(words) != 1 {
		return "", false
	}
	return words[0], true
}

func keepsEnvironment(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "exec", "timeout", "nice", "numactl", "taskset", "stdbuf"}, filepath.Base(program))
}

// isFixed reports whether the parts hold no expansion other than markers.
func isFixed(parts []syntax.WordPart) bool {
	return !slices.ContainsFunc(parts, func(part syntax.WordPart) bool {
		switch part := part.(type) {
		case *syntax.Lit:
			return false
		case *syntax.SglQuoted:
			return part.Dollar
		case *syntax.DblQuoted:
			return part.Dollar || !isFixed(part.Parts)
		case *syntax.ParamExp:
			return part.Param == nil || !strings.HasPrefix(part.Param.Value, markerPrefix)
		}
		return true
	})
}
