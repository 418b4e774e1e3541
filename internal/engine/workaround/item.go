package workaround

import (
	"slices"
	"strings"

	"gpushard/internal/config"
)

// ForItem returns the one group of a test that is a single case, such as a pytest item. In a trial
// it leaves out the workaround on trial, and reports false for an item which that does not affect.
func ForItem(settings config.Settings, nodeID string, tags []string) (group Group, runs bool) {
	runs = settings.Trial.Workaround == ""
	for _, w := range settings.Workarounds {
		switch {
		case !w.Selects(nodeID, tags) || len(w.Cases) > 0 && !isAmongCases(w.Cases, nodeID):
		case w.Name == settings.Trial.Workaround:
			runs = true
		default:
			group.Applied = append(group.Applied, w)
		}
	}
	return group, runs
}

// isAmongCases tries the spellings that gpushard_hooks/cases.py does: Class, case, Class.case and case[parameters].
func isAmongCases(patterns []string, nodeID string) bool {
	name, _, _ := strings.Cut(nodeID, "[")
	parts := strings.Split(name, "::")[1:]
	var spellings []string
	for i := range parts {
		for j := i + 1; j <= len(parts); j++ {
			spellings = append(spellings, strings.Join(parts[i:j], "."))
		}
		spellings = append(spellings, strings.Join(parts[i:], ".")+nodeID[len(name):])
	}
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return slices.ContainsFunc(spellings, func(spelling string) bool { return config.MatchPlain(pattern, spelling) })
	})
}
