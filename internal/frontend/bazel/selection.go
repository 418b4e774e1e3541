package bazel

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/format/bazelrc"
)

// patterns returns the command's target patterns in the order that Bazel applies them.
func (c *Command) patterns() []string {
	patterns := slices.Concat(c.Line.Targets, c.Line.Rest, c.invocation.FileTargets())
	if path := c.Options.Value("target_pattern_file"); path != "" {
		if !filepath.IsAbs(path) {
			path = filepath.Join(c.program.Dir, path)
		}
		data, _ := os.ReadFile(path) // Bazel will say why not
		for line := range strings.Lines(string(data)) {
			pattern, _, _ := strings.Cut(line, "#")
			patterns = append(patterns, strings.Fields(pattern)...)
		}
	}
	return patterns
}

// testsOf returns a query for the tests that target patterns name, or "" if they name none.
func testsOf(patterns []string) (query string) {
	for len(patterns) > 0 {
		// Patterns of one kind share a set, since Bazel's stack cannot take thousands of operators.
		kind := func(pattern string) [2]bool { return [2]bool{strings.HasPrefix(pattern, "-"), isWildcard(pattern)} }
		first, words := kind(patterns[0]), []string{}
		for ; len(patterns) > 0 && kind(patterns[0]) == first; patterns = patterns[1:] {
			quote := `"`
			if strings.Contains(patterns[0], quote) {
				quote = "'"
			}
			words = append(words, quote+strings.TrimPrefix(patterns[0], "-")+quote)
		}
		set := "set(" + strings.Join(words, " ") + ")"
		switch negative, wildcard := first[0], first[1]; {
		case negative && query != "":
			query += " - tests(" + set + ")"
		case !negative && wildcard:
			query += fmt.Sprintf(` + tests(%[1]s - attr(tags, "[\[ ]manual[,\]]", %[1]s))`, set)
		case !negative:
			query += " + tests(" + set + ")"
		}
	}
	return strings.TrimPrefix(query, " + ")
}

func isWildcard(pattern string) bool {
	return slices.ContainsFunc([]string{"...", ":all", ":*", ":all-targets"}, func(end string) bool { return strings.HasSuffix(pattern, end) })
}

// filtersOut reports whether the command's --test_*_filters leave a test out.
func (c *Command) filtersOut(t target) bool {
	for option, values := range map[string][]string{
		"test_tag_filters": t.tags, "test_size_filters": {t.size}, "test_timeout_filters": {t.timeout},
		"test_lang_filters": {strings.TrimSuffix(t.rule, "_test")},
	} {
		required, met := false, false
		for filter := range strings.SplitSeq(c.Options.Value(option), ",") {
			name, negative := strings.CutPrefix(filter, "-")
			has := slices.Contains(values, strings.TrimPrefix(name, "+"))
			if negative && has {
				return true
			}
			required, met = required || !negative && filter != "", met || has
		}
		if required && !met {
			return true
		}
	}
	return false
}

// asksForEveryTest reports whether no pattern or filter narrows the command.
func (c *Command) asksForEveryTest(tests []plannedTest) bool {
	patterns := c.patterns()
	everything := slices.ContainsFunc(patterns, func(pattern string) bool {
		packages, _, _ := strings.Cut(strings.TrimLeft(pattern, "@"), ":")
		return packages == "//..." || packages == "..." && c.program.Dir == c.Workspace
	})
	return everything && !slices.ContainsFunc(patterns, func(pattern string) bool { return strings.HasPrefix(pattern, "-") }) &&
		!slices.ContainsFunc(tests, func(t plannedTest) bool { return t.filtered })
}

// lineFor returns the user's command line with only these tests in place of its own patterns.
func (c *Command) lineFor(labels []string) bazelrc.CommandLine {
	line := bazelrc.CommandLine{Startup: c.Line.Startup, Command: c.Line.Command, Targets: labels}
	for flags := c.Line.Flags; len(flags) > 0; {
		words := 1
		if name, _, joined := strings.Cut(strings.TrimLeft(flags[0], "-"), "="); !joined && len(flags) > 1 && bazelrc.TakesValue(name) {
			words = 2
		}
		line.Flags, flags = append(line.Flags, c.withoutPatterns(flags[:words])...), flags[words:]
	}
	if c.Options.Value("target_pattern_file") != "" {
		line.Flags = append(line.Flags, "--target_pattern_file=")
	}
	return line
}

// withoutPatterns spells out the options of a --config that names targets, since no later pattern can take those away.
func (c *Command) withoutPatterns(flag []string) []string {
	if parsed := bazelrc.ParseFlags(flag); len(parsed) != 1 || parsed[0].Name != "config" {
		return flag
	}
	// Both expansions have succeeded once, as part of the whole line.
	without, _ := c.invocation.Files.Expand(bazelrc.CommandLine{Command: c.Line.Command})
	with, _ := c.invocation.Files.Expand(bazelrc.CommandLine{Command: c.Line.Command, Flags: flag})
	if len(with.FileTargets()) == len(without.FileTargets()) {
		return flag
	}
	var flags []string
	for _, option := range with.Options {
		if option.Name != "config" && !slices.Contains(without.Options, option) {
			flags = append(flags, flagText(option))
		}
	}
	return flags
}
