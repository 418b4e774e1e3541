package shell

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// While a command is parsed, each placeholder is a marker: a variable that the parser will place.
const markerPrefix = "GPUSHARD_HOLE_"

func marker(hole int) string { return "${" + markerPrefix + strconv.Itoa(hole) + "}" }

// quoting is what surrounds a placeholder.
type quoting int

const (
	unquoted quoting = iota
	expanded         // double quotes, a here-document or arithmetic, where a reference is not split
	singleQuoted
	dollarQuoted
)

func (q quoting) enclose(reference string) string {
	switch q {
	case expanded:
		return reference
	case singleQuoted:
		return `'"` + reference + `"'`
	case dollarQuoted:
		return `'"` + reference + `"$'`
	}
	return `"` + reference + `"`
}

// demand limits a value in the places where quoting cannot keep it from being evaluated.
type demand int

const (
	anyText demand = iota
	needsPlainText
	needsInteger
)

// analyze finds out where each marker of text stands.
func (t *Template) analyze(text string) (script, error) {
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(text), "")
	if err != nil {
		if parseErr, ok := errors.AsType[syntax.ParseError](err); ok {
			err = errors.New(parseErr.Text) // its position counts markers, which the user never wrote
		}
		return script{}, fmt.Errorf("not a valid shell command: %w", err)
	}
	result := script{text: text}
	var path []syntax.Node
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			path = path[:len(path)-1]
			return true
		}
		if err != nil {
			return false
		}
		if inner, ok := innerScriptText(node, path, text); ok {
			nested := nestedScript{start: int(node.Pos().Offset()), end: int(node.End().Offset())}
			nested.script, err = t.analyze(inner)
			result.nested = append(result.nested, nested)
			return false
		}
		err = t.place(node, path)
		path = append(path, node)
		return true
	})
	slices.SortFunc(result.nested, func(a, b nestedScript) int { return a.start - b.start })
	return result, err
}

// place records the surroundings of the markers that node itself holds. Path lists its ancestors.
func (t *Template) place(node syntax.Node, path []syntax.Node) error {
	var text string
	var around quoting
	switch node := node.(type) {
	case *syntax.ParamExp:
		if node.Param != nil {
			text, around = "${"+node.Param.Value+"}", quotingOfReference(path)
		}
	case *syntax.SglQuoted:
		text, around = node.Value, singleQuoted
		if node.Dollar {
			around = dollarQuoted
		}
	case *syntax.Lit:
		if h := t.holeAt(markers().FindString(node.Value)); h != nil {
			return fmt.Errorf("{%s} is where the shell expands nothing, such as a here-document with a quoted delimiter", h.name)
		}
	}
	for _, found := range markers().FindAllString(text, -1) {
		h := t.holeAt(found)
		if h == nil {
			continue
		}
		h.quoting, h.demand = around, demandOf(append(path, node))
		if h.demand == needsInteger && around == unquoted {
			h.quoting = expanded
		}
		if h.split && (around != unquoted || h.demand != anyText || !isWholeArgument(path)) {
			return fmt.Errorf("{%s%s} becomes several words, so it must stand alone and unquoted among a command's arguments", h.name, splitSuffix)
		}
	}
	return nil
}

func quotingOfReference(path []syntax.Node) quoting {
	parent := path[len(path)-1]
	if _, ok := parent.(*syntax.DblQuoted); ok {
		return expanded
	}
	if redirect, ok := path[len(path)-2].(*syntax.Redirect); ok && redirect.Hdoc == parent {
		return expanded
	}
	return unquoted
}

func isWholeArgument(path []syntax.Node) bool {
	if word, ok := path[len(path)-1].(*syntax.Word); !ok || len(word.Parts) != 1 {
		return false
	}
	switch path[len(path)-2].(type) {
	case *syntax.CallExpr, *syntax.WordIter, *syntax.ArrayElem:
		return true
	}
	return false
}

// demandOf returns what is asked of a value at the end of path, by the command nearest to it.
func demandOf(path []syntax.Node) demand {
	for i := len(path) - 2; i >= 0; i-- {
		child := path[i+1]
		switch node := path[i].(type) {
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
			return needsInteger
		case *syntax.BinaryTest:
			if slices.Contains([]syntax.BinTestOperator{syntax.TsEql, syntax.TsNeq, syntax.TsLeq, syntax.TsGeq, syntax.TsLss, syntax.TsGtr}, node.Op) {
				return needsInteger
			}
		case *syntax.ParamExp:
			if node.Index == child || node.Slice != nil && (node.Slice.Offset == child || node.Slice.Length == child) {
				return needsInteger
			}
		case *syntax.Assign:
			if node.Index == child {
				return needsInteger
			}
		case *syntax.CallExpr:
			if isEvaluated(node, child) {
				return needsPlainText
			}
			return anyText
		}
	}
	return anyText
}
