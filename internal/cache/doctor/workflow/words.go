package workflow

import (
	"path/filepath"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func join(words []Word) string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = word.Text
	}
	return strings.Join(texts, " ")
}

// fields expands words into arguments. The library's expander would need a value for every
// variable, reads the disk for globs, and compiles patterns when any gpushard command starts.
func (s *shell) fields(words []*syntax.Word) []Word {
	var out fieldList
	for _, word := range words {
		if word != nil {
			s.expand(&out, word.Parts, false)
			out.open = false
		}
	}
	return out.words
}

// text expands a word without splitting it.
func (s *shell) text(word *syntax.Word) string {
	var out fieldList
	if word != nil {
		s.expand(&out, word.Parts, true)
	}
	return join(out.words)
}

// fieldList is arguments being built. While open, text joins the last one.
type fieldList struct {
	words []Word
	open  bool
}

func (f *fieldList) add(text string, place Place) {
	if !f.open {
		f.words, f.open = append(f.words, Word{Place: place}), true
	}
	f.words[len(f.words)-1].Text += text
}

// addValues adds a variable's values, split at blanks unless they are quoted.
func (f *fieldList) addValues(values []Word, quoted bool) {
	for i, value := range values {
		f.open = f.open && i == 0
		if quoted {
			f.add(value.Text, value.Place)
			continue
		}
		for j, piece := range strings.Split(strings.NewReplacer("\t", " ", "\n", " ").Replace(value.Text), " ") {
			if f.open = f.open && j == 0; piece != "" {
				f.add(piece, value.Place)
			}
		}
	}
}

func (s *shell) expand(out *fieldList, parts []syntax.WordPart, quoted bool) {
	for _, part := range parts {
		place := s.place(part)
		switch part := part.(type) {
		case *syntax.Lit:
			out.add(unescape(part.Value, quoted), place)
		case *syntax.SglQuoted:
			out.add(part.Value, place)
		case *syntax.DblQuoted:
			if len(part.Parts) == 0 {
				out.add("", place)
			}
			s.expand(out, part.Parts, true)
		case *syntax.ParamExp:
			values := s.parameter(part, place)
			if s.spend(len(values) + len(join(values))/16) {
				out.addValues(values, quoted)
			}
		case *syntax.CmdSubst:
			out.add(s.output(part), place)
		default:
			out.add(unknown("expansion"), place)
		}
	}
}

func unescape(text string, quoted bool) string {
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && (!quoted || strings.IndexByte("\"$`\\", text[i+1]) >= 0) {
			i++
		}
		out.WriteByte(text[i])
	}
	return out.String()
}

func (s *shell) variable(name string, place Place) []Word {
	if values, ok := s.vars[name]; ok {
		return values
	}
	if n, err := strconv.Atoi(name); err == nil && n > 0 {
		args := s.vars["@"]
		return args[min(n-1, len(args)):min(n, len(args))]
	}
	switch name {
	case "*":
		return s.vars["@"]
	case "PWD":
		return []Word{{s.cwd, place}}
	}
	return []Word{{unknown(name), place}}
}

func (s *shell) parameter(p *syntax.ParamExp, place Place) []Word {
	if p.Param == nil {
		return []Word{{unknown("expansion"), place}}
	}
	values := s.variable(p.Param.Value, place)
	index, _ := p.Index.(*syntax.Word)
	whole := p.Index == nil || index != nil && (index.Lit() == "@" || index.Lit() == "*" || len(values) == 1 && index.Lit() == "0")
	switch {
	case !whole || p.Excl || p.Length || p.Slice != nil || p.Repl != nil:
	case p.Exp == nil:
		return values
	case p.Exp.Op == syntax.DefaultUnsetOrNull || p.Exp.Op == syntax.DefaultUnset:
		_, set := s.vars[p.Param.Value]
		// A default for a variable that the job never sets is what it gets; an empty one tells nothing.
		if text := join(values); text == "" || !set && !Known(text) && p.Exp.Word != nil {
			return []Word{{s.text(p.Exp.Word), place}}
		}
		return values
	}
	return []Word{{unknown(p.Param.Value), place}}
}

// output follows a command substitution. It knows the ways in which scripts find their own folder.
func (s *shell) output(substitution *syntax.CmdSubst) string {
	inner := s.subshell()
	if len(substitution.Stmts) == 0 {
		return ""
	}
	last := substitution.Stmts[len(substitution.Stmts)-1]
	inner.statements(substitution.Stmts[:len(substitution.Stmts)-1])
	if both, ok := last.Cmd.(*syntax.BinaryCmd); ok && both.Op == syntax.AndStmt {
		syntax.Walk(both.X, inner.visit)
		last = both.Y
	}
	call, ok := last.Cmd.(*syntax.CallExpr)
	if !ok {
		syntax.Walk(last, inner.visit)
		return unknown("output")
	}
	words := inner.fields(call.Args)
	if len(words) == 0 {
		return unknown("output")
	}
	switch name, argument := words[0].Text, words[len(words)-1].Text; {
	case name == "pwd":
		return inner.cwd
	case name == "dirname" && Known(argument):
		return filepath.Dir(argument)
	case (name == "realpath" || name == "readlink") && Known(argument):
		return inner.absolute(argument)
	case name == "git" && argument == "--show-toplevel":
		return s.root
	}
	inner.command(words, s.place(call))
	return unknown(words[0].Text)
}
