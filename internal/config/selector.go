package config

import (
	"path"
	"slices"
	"strings"
)

// Selector picks tests by name or by tag.
type Selector struct {
	// Match holds Bazel target patterns and globs over test names.
	Match []string `json:"match,omitempty"`
	// Tags are Bazel's tags, pytest's markers or CTest's labels.
	Tags []string `json:"tags,omitempty"`
	// Line is where a rule starts in the settings file.
	Line int `json:"line,omitempty"`
}

func readSelector(t table) (selector Selector, err error) {
	if selector.Match, err = t.list("match"); err != nil {
		return selector, err
	}
	if selector.Tags, err = t.list("tags"); err != nil {
		return selector, err
	}
	if selector.Match == nil && selector.Tags == nil {
		return selector, t.errorf("match", `[[%s]] selects no test; add match = "PATTERN" or tags = ["TAG"]`, t.section)
	}
	return selector, nil
}

// Selects reports whether a test is selected by its name or by one of its tags.
func (s Selector) Selects(name string, tags []string) bool {
	return name != "" && s.Matches(name) || slices.ContainsFunc(s.Tags, func(tag string) bool { return slices.Contains(tags, tag) })
}

// Matches reports whether a Bazel label, a lit test's name or a command line is selected. A lit
// test also goes by its path in its suite, and anything else by its first word.
func (s Selector) Matches(name string) bool {
	if isNodeID(name) {
		return slices.ContainsFunc(s.Match, func(pattern string) bool { return matchNodeID(pattern, name) })
	}
	name = inMainRepository(name)
	_, short, isLit := strings.Cut(name, " :: ")
	if !isLit {
		short, _, _ = strings.Cut(name, " ")
	}
	return slices.ContainsFunc(s.Match, func(pattern string) bool {
		pattern = inMainRepository(pattern)
		return matchGlob(pattern, name) || matchGlob(pattern, short) || matchTargets(pattern, short)
	})
}

// inMainRepository gives one spelling to @@repo//, @repo//, and to @@//, @// and //.
func inMainRepository(label string) string {
	if strings.HasPrefix(label, "@@") {
		label = label[1:]
	}
	if strings.HasPrefix(label, "@//") {
		label = label[1:]
	}
	return label
}

// matchTargets reads pattern as one of Bazel's: //a/..., //a:all, or //a for //a:a.
func matchTargets(pattern, label string) bool {
	pkg, target, isLabel := strings.Cut(label, ":")
	if !isLabel || !strings.Contains(pkg, "//") {
		return false
	}
	wantPkg, wantTarget, hasTarget := strings.Cut(pattern, ":")
	if wantTarget == "all" || wantTarget == "all-targets" {
		wantTarget = "*"
	}
	if prefix, recursive := strings.CutSuffix(wantPkg, "..."); recursive && strings.HasSuffix(prefix, "/") {
		return strings.HasPrefix(pkg+"/", prefix) && (!hasTarget || matchGlob(wantTarget, target))
	}
	if !hasTarget {
		wantTarget = path.Base(wantPkg)
	}
	return wantPkg == pkg && matchGlob(wantTarget, target)
}

// matchGlob lets * cross slashes, as people expect of test names, and **/ stand for no folder at all.
func matchGlob(pattern, name string) bool {
	if pattern == name {
		return true
	}
	flatten := func(text string) string { return strings.ReplaceAll(text, "/", "\x00") }
	matched, _ := path.Match(flatten(pattern), flatten(name)) // a malformed glob can still be a literal name
	return matched || strings.Contains(pattern, "**/") && matchGlob(strings.Replace(pattern, "**/", "", 1), name)
}
