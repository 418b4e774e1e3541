package workaround

import (
	"errors"
	"slices"
	"strings"

	"gpushard/internal/base/environ"
)

// maxFilterBytes stays under the kernel's limit on one variable.
const maxFilterBytes = 100 << 10

var errFilterTooLong = errors.New("the test's own filter and the workaround's cases combine into a googletest filter over 100 KiB; use fewer wildcards in either")

// selectGoogleTest narrows the user's own filter, wherever it is given, to the group's cases.
func (g Group) selectGoogleTest(env environ.Env, args []string) (environ.Env, []string, error) {
	const flag = "--gtest_filter="
	own, ok := env.Lookup("GTEST_FILTER")
	if !ok {
		own = env.Get("TESTBRIDGE_TEST_ONLY") // Bazel's --test_filter
	}
	for _, arg := range args {
		if value, ok := strings.CutPrefix(arg, flag); ok {
			own = value
		}
	}
	filter, err := g.narrowFilter(own)
	args = slices.Clone(args)
	for i, arg := range args {
		if strings.HasPrefix(arg, flag) {
			args[i] = flag + filter
		}
	}
	return env.With("GTEST_FILTER", filter), args, err
}

// narrowFilter works on googletest's form, "A:B-C:D": any of A and B, but none of C and D.
func (g Group) narrowFilter(filter string) (string, error) {
	positive, negative, _ := strings.Cut(filter, "-")
	wanted := []string{"*"}
	if positive != "" {
		wanted = strings.Split(positive, ":")
	}
	for _, cases := range g.include {
		var both []string
		for _, a := range wanted {
			for _, b := range fullNames(cases) {
				both = append(both, intersect(a, b, map[[2]string][]string{})...)
			}
		}
		wanted = slices.Compact(slices.Sorted(slices.Values(both)))
	}
	if len(wanted) == 0 {
		return "-*", nil
	}
	negative = joinPresent(":", negative, strings.Join(fullNames(g.exclude), ":"))
	if filter = joinPresent("-", strings.Join(wanted, ":"), negative); len(filter) > maxFilterBytes {
		return "", errFilterTooLong
	}
	return filter, nil
}

// fullNames turns patterns for a suite, a case or both into ones for Prefix/Suite.Case/Parameter.
func fullNames(patterns []string) (full []string) {
	for _, pattern := range patterns {
		pattern = strings.ReplaceAll(pattern, "-", "?") // a dash would start the negative part
		heads, tails := []string{"", "*/", "*."}, []string{"", "/*", ".*"}
		if strings.Contains(pattern, ".") {
			heads, tails = heads[:2], tails[:2]
		}
		if strings.HasPrefix(pattern, "*") {
			heads = heads[:1]
		}
		if strings.HasSuffix(pattern, "*") {
			tails = tails[:1]
		}
		for _, head := range heads {
			for _, tail := range tails {
				full = append(full, head+pattern+tail)
			}
		}
	}
	return full
}

// intersect returns globs that together match just the names that both a and b match.
// A filter can only say "or", so "and" has to be worked out.
func intersect(a, b string, known map[[2]string][]string) []string {
	if a == "*" || a == b {
		return []string{b}
	}
	if b == "*" {
		return []string{a}
	}
	if globs, ok := known[[2]string{a, b}]; ok {
		return globs
	}
	var globs []string
	add := func(head, restOfA, restOfB string) {
		for _, tail := range intersect(restOfA, restOfB, known) {
			if len(globs) < maxFilterBytes { // past this the filter is refused anyway
				globs = append(globs, strings.Replace(head+tail, "**", "*", 1))
			}
		}
	}
	starA, starB := strings.HasPrefix(a, "*"), strings.HasPrefix(b, "*")
	switch {
	case starA && starB:
		add("*", a[1:], b)
		add("*", a, b[1:])
	case starA:
		add("", a[1:], b)
		if b != "" {
			add(b[:1], a, b[1:])
		}
	case starB:
		add("", b, a)
	case a == "" || b == "":
	case a[0] == b[0] || b[0] == '?':
		add(a[:1], a[1:], b[1:])
	case a[0] == '?':
		add(b[:1], a[1:], b[1:])
	}
	globs = slices.Compact(slices.Sorted(slices.Values(globs)))
	known[[2]string{a, b}] = globs
	return globs
}
