// Package bazelrc works out which options a Bazel command line really runs with, by reading rc
// files as Bazel does. It starts no Bazel, and every option keeps its file and line.
package bazelrc

import (
	"fmt"
	"slices"
	"strings"
)

// Option is one use of a flag. It may hold a secret.
type Option struct {
	// Name is the long, current name, with no dashes and no "no".
	Name string
	// Value is "true" for a bare --flag and "false" for --noflag.
	Value string
	// File and Line are empty for an option from the command line.
	File string
	Line int
	// Command and Config are the halves of the rc line's first word, as in "build:ci".
	Command, Config string
}

// Section returns the first word of the option's rc line.
func (o Option) Section() string {
	if o.Config == "" {
		return o.Command
	}
	return o.Command + ":" + o.Config
}

// Where returns "file:line" or "the command line".
func (o Option) Where() string {
	if o.File == "" {
		return "the command line"
	}
	return fmt.Sprintf("%s:%d", o.File, o.Line)
}

// Bool reads the value as Bazel reads a boolean.
func (o Option) Bool() bool {
	return slices.Contains([]string{"true", "1", "yes", "t", "y"}, strings.ToLower(o.Value))
}

// Options is a list in Bazel's order of precedence: later ones win.
type Options []Option

// Last returns the use of a flag that wins.
func (list Options) Last(name string) (Option, bool) {
	name = currentName(name)
	for _, option := range slices.Backward(list) {
		if option.Name == name {
			return option, true
		}
	}
	return Option{}, false
}

// All returns every use of a flag.
func (list Options) All(name string) Options {
	name = currentName(name)
	var found Options
	for _, option := range list {
		if option.Name == name {
			found = append(found, option)
		}
	}
	return found
}

// Has reports whether a flag is given, even as empty or false.
func (list Options) Has(name string) bool {
	_, ok := list.Last(name)
	return ok
}

// Value returns a flag's last value, which is empty when it is not given.
func (list Options) Value(name string) string {
	option, _ := list.Last(name)
	return option.Value
}

// Values returns every value of a flag that accumulates.
func (list Options) Values(name string) []string {
	var values []string
	for _, option := range list.All(name) {
		values = append(values, option.Value)
	}
	return values
}

// Bool returns a boolean flag's last value, or fallback when it is not given.
func (list Options) Bool(name string, fallback bool) bool {
	if option, ok := list.Last(name); ok {
		return option.Bool()
	}
	return fallback
}
