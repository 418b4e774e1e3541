package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/environ"
)

// TestRule gives needs to the tests that it selects.
type TestRule struct {
	Selector
	// Run selects a lit test that has one of these texts in a RUN line.
	Run []string `json:"run,omitempty"`
	// Set maps the names of settings to valid values, spelled as their flags take them.
	Set map[string]string `json:"set"`
}

// SelectsCommand reports whether the rule's run picks one of the commands.
func (r TestRule) SelectsCommand(commands []string) bool {
	return slices.ContainsFunc(commands, func(command string) bool {
		return slices.ContainsFunc(r.Run, func(text string) bool { return strings.Contains(command, text) })
	})
}

// Subject is what decides a test's needs.
type Subject struct {
	Name string
	// Tags are what a rule's tags select by: Bazel's tags, pytest's markers or CTest's labels.
	Tags []string
	// Commands are a lit test's RUN lines, as they are written.
	Commands []string
	// Declared are the needs that the test's own source states, the later beating the earlier.
	Declared []Declaration
	Env      environ.Env
}

// Declaration is some needs and where they come from.
type Declaration struct {
	// Source is shown to the user, as in "marker gpu_2".
	Source string
	// Set maps the names of settings to values, spelled as their flags take them.
	Set map[string]string
}

// NeedsFor returns the needs of a test that has only a name and an environment.
func (s Settings) NeedsFor(name string, env environ.Env) (Needs, error) {
	needs, _, err := s.Explain(Subject{Name: name, Env: env})
	return needs, err
}

// Explain returns a test's needs, and what set them, weakest first: its own declarations, the
// rules that select it in the file's order, then GPUSHARD_TEST_* in its environment.
func (s Settings) Explain(test Subject) (Needs, []Declaration, error) {
	applied := slices.Clone(test.Declared)
	for _, rule := range s.Tests {
		if rule.Selects(test.Name, test.Tags) || rule.SelectsCommand(test.Commands) {
			applied = append(applied, Declaration{fmt.Sprintf("rule at %s:%d", filepath.Base(s.File), rule.Line), rule.Set})
		}
	}
	for _, option := range options() {
		if !option.perTest {
			continue
		}
		if text := test.Env.Get(option.testVariable()); text != "" {
			applied = append(applied, Declaration{option.testVariable(), map[string]string{option.name: text}})
		}
	}
	for _, declaration := range applied {
		for _, key := range slices.Sorted(maps.Keys(declaration.Set)) {
			option, ok := findOption(key)
			if !ok || !option.perTest {
				return Needs{}, nil, fmt.Errorf("%s: %q is not a need that a test can have", declaration.Source, key)
			}
			if err := option.set(&s, declaration.Set[key]); err != nil {
				return Needs{}, nil, fmt.Errorf("%s: %w", declaration.Source, err)
			}
		}
	}
	return s.Needs, applied, nil
}
