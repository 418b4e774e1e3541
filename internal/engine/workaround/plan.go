// Package workaround applies [[workaround]] entries to a test, splits its cases into the groups
// that need different ones, and finds out whether one is still needed.
package workaround

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
)

// maxSplitters bounds the workarounds with cases on one test, since each doubles its groups.
const maxSplitters = 4

// Group is one execution of a test: some of its cases, with the workarounds that they need.
type Group struct {
	// Name is empty when the test is not split.
	Name    string
	Applied []config.Workaround
	// A case belongs to the group if it matches a pattern of each list in include, and none in exclude.
	include [][]string
	exclude []string
	// files is shared by the groups of one test.
	files junitFiles
}

// Plan returns the groups in which a test runs. Each of its cases is in exactly one.
// In a trial it returns only those that the workaround on trial affects, without that workaround.
func Plan(settings config.Settings, test string, tags ...string) ([]Group, error) {
	groups := []Group{{files: junitFiles{}}}
	splitters, onTrial := 0, false
	for _, w := range settings.Workarounds {
		if !w.Selects(test, tags) {
			continue
		}
		tried := w.Name == settings.Trial.Workaround
		onTrial = onTrial || tried
		var next []Group
		for _, group := range groups {
			next = append(next, group.with(w, !tried))
			if len(w.Cases) > 0 && !tried {
				group.exclude = slices.Concat(group.exclude, w.Cases)
				next = append(next, group)
			}
		}
		groups = next
		if len(w.Cases) > 0 {
			if splitters++; splitters > maxSplitters {
				return nil, fmt.Errorf("more than %d workarounds with cases match %s; merge some, or narrow their match", maxSplitters, test)
			}
		}
	}
	if settings.Trial.Workaround != "" && !onTrial {
		return nil, nil
	}
	for i := range groups {
		if groups[i].Name == "" && splitters > 0 {
			groups[i].Name = "other cases"
		}
	}
	return groups, nil
}

// with narrows the group to a workaround's cases, and applies the workaround if asked.
func (g Group) with(w config.Workaround, apply bool) Group {
	if apply {
		g.Applied = append(slices.Clone(g.Applied), w)
	}
	if len(w.Cases) > 0 {
		g.include = append(slices.Clone(g.include), w.Cases)
		g.Name = strings.TrimPrefix(g.Name+" + "+w.Name, " + ")
	}
	return g
}

// Names lists the workarounds that the group applies.
func (g Group) Names() (names []string) {
	for _, w := range g.Applied {
		names = append(names, w.Name)
	}
	return names
}

// Apply returns env with the group's variables set and appended to.
func (g Group) Apply(env environ.Env) environ.Env {
	for _, w := range g.Applied {
		for _, name := range slices.Sorted(maps.Keys(w.Env)) {
			env = env.With(name, w.Env[name])
		}
		for _, name := range slices.Sorted(maps.Keys(w.EnvAppend)) {
			separator := " "
			if strings.HasSuffix(name, "PATH") {
				separator = ":"
			}
			env = env.With(name, joinPresent(separator, env.Get(name), w.EnvAppend[name]))
		}
	}
	return env
}

func joinPresent(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
