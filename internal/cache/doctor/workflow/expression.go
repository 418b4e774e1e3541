package workflow

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxCombinations is GitHub's own limit on a matrix.
const maxCombinations = 256

// at returns the node under a path of keys, or nil.
func at(node *yaml.Node, path ...string) *yaml.Node {
	for _, name := range path {
		var found *yaml.Node
		for key, value := range pairs(node) {
			if key == name {
				found = value
			}
		}
		node = found
	}
	return node
}

func unalias(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func pairs(node *yaml.Node) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) {
		for i := 0; node != nil && node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
			if !yield(node.Content[i].Value, unalias(node.Content[i+1])) {
				return
			}
		}
	}
}

func items(node *yaml.Node) []*yaml.Node {
	if node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	var list []*yaml.Node
	for _, item := range node.Content {
		list = append(list, unalias(item))
	}
	return list
}

func scalar(node *yaml.Node) string {
	if node == nil {
		return ""
	}
	return node.Value
}

// combination is one choice from a matrix.
type combination map[string]*yaml.Node

// combinations lists a matrix's choices. There is always one, though it may be empty.
func combinations(matrix *yaml.Node) []combination {
	all := []combination{{}}
	for name, values := range pairs(matrix) {
		if name == "include" || name == "exclude" || len(items(values)) == 0 {
			continue
		}
		var next []combination
		for _, base := range all {
			for _, value := range items(values) {
				if len(next) < maxCombinations {
					next = append(next, maps.Clone(base))
					next[len(next)-1][name] = value
				}
			}
		}
		all = next
	}
	for _, exclude := range items(at(matrix, "exclude")) {
		all = slices.DeleteFunc(all, func(c combination) bool { return len(c) > 0 && c.agrees(exclude, matrix) })
	}
	if all = include(all, matrix); len(all) == 0 {
		return []combination{{}}
	}
	return all[:min(len(all), maxCombinations)]
}

// include adds each entry to the choices it agrees with, or else as a choice of its own.
func include(all []combination, matrix *yaml.Node) []combination {
	all = slices.DeleteFunc(all, func(c combination) bool { return len(c) == 0 })
	original := len(all)
	for _, entry := range items(at(matrix, "include")) {
		merged := false
		for _, c := range all[:original] {
			if c.agrees(entry, matrix) {
				maps.Insert(c, pairs(entry))
				merged = true
			}
		}
		if !merged {
			all = append(all, maps.Collect(pairs(entry)))
		}
	}
	return all
}

// agrees reports whether entry has this choice's value on each of the matrix's axes that it names.
func (c combination) agrees(entry, matrix *yaml.Node) bool {
	for name, value := range pairs(entry) {
		if at(matrix, name) == nil {
			continue
		}
		for key, inner := range pairs(value) {
			if scalar(at(c[name], key)) != inner.Value {
				return false
			}
		}
		if scalar(c[name]) != value.Value {
			return false
		}
	}
	return true
}

// scope is what ${{ }} can refer to.
type scope struct {
	matrix combination
	// values holds the rest by full name, such as "env.CC".
	values map[string]string
}

// text returns a node's text with its expressions filled in, and as many lines as it had.
func (s scope) text(node *yaml.Node) string {
	var out strings.Builder
	for rest := scalar(node); rest != "" && out.Len() <= maxFileBytes; {
		before, after, _ := strings.Cut(rest, "${{")
		out.WriteString(before)
		expression, after, closed := strings.Cut(after, "}}")
		if closed {
			out.WriteString(strings.ReplaceAll(s.evaluate(strings.TrimSpace(expression)), "\n", " "))
			out.WriteString(strings.Repeat("\\\n", strings.Count(expression, "\n")))
		}
		rest = after
	}
	return out.String()
}

func (s scope) evaluate(expression string) string {
	if value, ok := s.values[expression]; ok {
		return value
	}
	if inner, ok := strings.CutPrefix(expression, "join("); ok {
		name, separator, _ := strings.Cut(strings.TrimSuffix(inner, ")"), ",")
		if list := s.matrixNode(name); list != nil && list.Kind == yaml.SequenceNode && strings.TrimSpace(separator) == "' '" {
			var words []string
			for _, item := range items(list) {
				words = append(words, item.Value)
			}
			return scope{}.text(&yaml.Node{Value: strings.Join(words, " ")})
		}
	}
	if node := s.matrixNode(expression); node != nil && node.Kind == yaml.ScalarNode {
		return scope{}.text(node)
	}
	return unknown(expression)
}

func (s scope) matrixNode(name string) *yaml.Node {
	path := strings.Split(name, ".")
	if len(path) < 2 || path[0] != "matrix" {
		return nil
	}
	return at(s.matrix[path[1]], path[2:]...)
}

// with returns a scope that also has a mapping's entries, each under prefix.
func (s scope) with(prefix string, mapping *yaml.Node) scope {
	inner := scope{s.matrix, maps.Clone(s.values)}
	for name, value := range pairs(mapping) {
		inner.values[prefix+name] = s.text(value)
	}
	return inner
}
