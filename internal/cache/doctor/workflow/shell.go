package workflow

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// shell follows a script through every branch, keeping the variables that it can be sure of.
type shell struct {
	*jobRun
	cwd string
	// vars holds a plain variable as an array of one. "@" holds the arguments.
	vars      map[string][]Word
	functions map[string]function
	// start is the place of the first line of the text being followed.
	start Place
	// guessing is set while each argument of a launcher is tried as its command.
	guessing bool
}

type function struct {
	body  *syntax.Stmt
	start Place
}

func (s *shell) place(node syntax.Node) Place {
	return Place{s.start.File, s.start.Line + int(node.Pos().Line()) - 1}
}

func (s *shell) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.cwd, path)
}

func (s *shell) subshell() *shell {
	s.spend(len(s.vars) / 16)
	inner := *s
	inner.vars, inner.functions = maps.Clone(s.vars), maps.Clone(s.functions)
	return &inner
}

func (s *shell) source(text string, start Place) {
	if !s.spend(50 + len(text)/64) {
		return
	}
	file, badLine := s.parse(text)
	if file == nil {
		s.note(Place{start.File, start.Line + badLine - 1}, "gpushard cannot read the shell syntax here, so none of this script is followed")
		return
	}
	s.follow(file, start)
}

func (s *shell) follow(node syntax.Node, start Place) {
	outer, guessing := s.start, s.guessing
	s.start, s.guessing = start, false
	s.depth++
	syntax.Walk(node, s.visit)
	s.depth--
	s.start, s.guessing = outer, guessing
}

func (s *shell) visit(node syntax.Node) bool {
	if node == nil || !s.spend(1) {
		return false
	}
	switch node := node.(type) {
	case *syntax.Stmt:
		call, ok := node.Cmd.(*syntax.CallExpr)
		if !ok {
			s.redirect(node, nil)
			return true
		}
		s.statement(node, call)
	case *syntax.Assign:
		s.assign(node)
	case *syntax.FuncDecl:
		if node.Name != nil {
			s.functions[node.Name.Value] = function{node.Body, s.start}
		}
	case *syntax.Subshell:
		s.subshell().statements(node.Stmts)
	case *syntax.CmdSubst:
		s.subshell().statements(node.Stmts)
	case *syntax.IfClause:
		s.statements(node.Cond)
		s.perhaps(func() { s.statements(node.Then) })
		if node.Else != nil {
			s.perhaps(func() { s.visit(node.Else) })
		}
	case *syntax.CaseItem:
		s.perhaps(func() { s.statements(node.Stmts) })
	case *syntax.BinaryCmd:
		syntax.Walk(node.X, s.visit)
		s.perhaps(func() { syntax.Walk(node.Y, s.visit) })
	case *syntax.ForClause:
		s.loop(node)
	default:
		return true
	}
	return false
}

func (s *shell) statements(list []*syntax.Stmt) {
	for _, statement := range list {
		syntax.Walk(statement, s.visit)
	}
}

// perhaps follows code that may not run. What it sets is unknown afterwards.
func (s *shell) perhaps(follow func()) {
	before := s.subshell().vars
	follow()
	for name, value := range s.vars {
		if !slices.Equal(value, before[name]) {
			s.vars[name] = []Word{{unknown(name), s.start}}
		}
	}
}

func (s *shell) loop(loop *syntax.ForClause) {
	over, ok := loop.Loop.(*syntax.WordIter)
	if !ok {
		s.perhaps(func() { s.statements(loop.Do) })
		return
	}
	values := s.vars["@"]
	if over.InPos.IsValid() {
		values = s.fields(over.Items)
	}
	for _, value := range values {
		s.vars[over.Name.Value] = []Word{value}
		s.statements(loop.Do)
	}
}

func (s *shell) statement(statement *syntax.Stmt, call *syntax.CallExpr) {
	if len(call.Args) == 0 {
		for _, assign := range call.Assigns {
			s.assign(assign)
		}
		return
	}
	words := s.fields(call.Args)
	s.redirect(statement, words)
	if len(call.Assigns) > 0 {
		s = s.subshell()
		for _, assign := range call.Assigns {
			s.assign(assign)
		}
	}
	if len(words) > 0 {
		s.command(words, s.place(call))
	}
}

func (s *shell) assign(assign *syntax.Assign) {
	if assign.Name == nil || assign.Naked {
		return
	}
	name := assign.Name.Value
	var before []Word
	if assign.Append {
		before = s.variable(name, s.place(assign))
	}
	switch {
	case assign.Index != nil:
		delete(s.vars, name)
	case assign.Array != nil:
		var elements []*syntax.Word
		for _, element := range assign.Array.Elems {
			elements = append(elements, element.Value)
		}
		s.vars[name] = slices.Concat(before, s.fields(elements))
	default:
		s.vars[name] = []Word{{join(before) + s.text(assign.Value), s.place(assign)}}
	}
}

// redirect notes what a statement writes to $GITHUB_ENV or to an rc file.
func (s *shell) redirect(statement *syntax.Stmt, words []Word) {
	written := Word{unknown("output"), s.place(statement)}
	if len(words) > 0 && words[0].Text == "echo" {
		written.Text = join(words[1:])
	}
	for _, redirect := range statement.Redirs {
		if redirect.Hdoc != nil && len(words) == 1 && words[0].Text == "cat" {
			written = Word{s.text(redirect.Hdoc), s.place(redirect.Hdoc)}
		}
	}
	for _, redirect := range statement.Redirs {
		if redirect.Op != syntax.AppOut && redirect.Op != syntax.RdrOut {
			continue
		}
		switch target := s.text(redirect.Word); {
		case target == unknown("GITHUB_ENV"):
			for line := range strings.SplitSeq(written.Text, "\n") {
				if name, value, ok := strings.Cut(line, "="); ok {
					s.exported["env."+name] = value
				}
			}
		case strings.Contains(target, "bazelrc"):
			s.addRC(written.Text, written.Place)
		}
	}
}
