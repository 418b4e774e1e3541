// Package shell fills the placeholders of a shell command so that no value is ever evaluated.
//
// A value never enters the command's text. It travels in an environment variable, and its
// placeholder becomes a reference to that variable, quoted to suit where it stands.
package shell

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpushard/internal/base/environ"
)

const variablePrefix = "GPUSHARD_VALUE_"

var (
	markers = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{` + markerPrefix + `(\d+)\}`) })
	// Bash reads a leading zero as octal.
	integer   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[-+]?(0|[1-9]\d*|0[xX][[:xdigit:]]+)$`) })
	plainText = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_@%+=:,./-]+$`) })
)

// Template is a command with placeholders.
type Template struct {
	script script
	holes  []hole
}

// hole is one occurrence of a placeholder.
type hole struct {
	name    string
	value   int // index into the names and values
	split   bool
	quoting quoting
	demand  demand
}

// Parse prepares a command whose placeholders may use the given names. "" is the name of {}.
func Parse(command string, names []string) (*Template, error) {
	t := &Template{}
	var marked strings.Builder
	done := 0
	for _, b := range findBraced(command) {
		if !isMeant(b.name, names) {
			continue
		}
		marked.WriteString(command[done:b.start])
		done = b.end
		if b.doubled {
			marked.WriteString(command[b.start+1 : b.end-1])
			continue
		}
		value := slices.Index(names, b.name)
		if value < 0 {
			return nil, unknownName(b.name, names)
		}
		marked.WriteString(marker(len(t.holes)))
		t.holes = append(t.holes, hole{name: b.name, value: value, split: b.split})
	}
	marked.WriteString(command[done:])
	var err error
	t.script, err = t.analyze(marked.String())
	return t, err
}

// Uses reports whether the command has a placeholder for the value with that index.
func (t *Template) Uses(value int) bool {
	return slices.ContainsFunc(t.holes, func(h hole) bool { return h.value == value })
}

// Check reports a value that cannot stand where the command puts it. Values are in the order of the names.
func (t *Template) Check(values []string) error {
	for _, h := range t.holes {
		value := values[h.value]
		switch {
		case h.demand == needsInteger && !integer().MatchString(value):
			return fmt.Errorf("{%s} is used in arithmetic, but %.80q is not a plain integer", h.name, value)
		case h.demand == needsPlainText && !plainText().MatchString(value):
			return fmt.Errorf("{%s} is in text that another shell will evaluate, and %.80q is not safe there; "+
				"pass it as an argument, as in sh -c 'cmd \"$1\"' sh {%[1]s}", h.name, value)
		case h.split:
			if _, err := Words(value); err != nil {
				return fmt.Errorf("cannot split %.80q into words: %w", value, err)
			}
		}
	}
	return nil
}

// Expand returns the script to give to `bash -c`, and env with the variables that it needs.
func (t *Template) Expand(values []string, env environ.Env) (text string, variables environ.Env, err error) {
	if err := t.Check(values); err != nil {
		return "", nil, err
	}
	variables = slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, variablePrefix) })
	inherited := len(variables)
	reference := func(value string) string {
		name := variablePrefix + strconv.Itoa(len(variables)-inherited)
		variables = append(variables, name+"="+value)
		return "${" + name + "}"
	}
	fill := func(text string) string {
		return markers().ReplaceAllStringFunc(text, func(found string) string {
			h := t.holeAt(found)
			switch {
			case h == nil:
				return found
			case !h.split:
				return h.quoting.enclose(reference(values[h.value]))
			}
			words, _ := Words(values[h.value]) // checked above
			for i, word := range words {
				words[i] = unquoted.enclose(reference(word))
			}
			return strings.Join(words, " ")
		})
	}
	text = t.script.render(fill)
	return text, variables, nil
}

// holeAt returns the hole that a marker stands for, or nil if it is not one of ours.
func (t *Template) holeAt(marker string) *hole {
	index, err := strconv.Atoi(strings.TrimPrefix(strings.Trim(marker, "${}"), markerPrefix))
	if err != nil || !strings.Contains(marker, markerPrefix) || index >= len(t.holes) {
		return nil
	}
	return &t.holes[index]
}
