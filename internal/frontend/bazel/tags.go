package bazel

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpushard/internal/config"
	"gpushard/internal/format/bep"
)

// exitPartialQuery is Bazel's code for a query that went on past packages it could not load.
const exitPartialQuery = 3

// selectors returns the settings' selectors for editing, after giving the settings their own copies.
func selectors(settings *config.Settings) []*config.Selector {
	settings.Tests, settings.Workarounds = slices.Clone(settings.Tests), slices.Clone(settings.Workarounds)
	var all []*config.Selector
	for i := range settings.Tests {
		all = append(all, &settings.Tests[i].Selector)
	}
	for i := range settings.Workarounds {
		all = append(all, &settings.Workarounds[i].Selector)
	}
	return all
}

// resolveTags adds the labels that carry each selector's tags to its patterns, as Bazel shows a wrapper no tags.
func (s *Session) resolveTags(settings *config.Settings, injection string) error {
	for _, selector := range selectors(settings) {
		if len(selector.Tags) == 0 {
			continue
		}
		labels, err := s.queryTags(selector.Tags, injection)
		if err != nil {
			return err
		}
		selector.Match = slices.Concat(selector.Match, labels)
	}
	return nil
}

func (s *Session) queryTags(tags []string, injection string) ([]string, error) {
	quoted := make([]string, len(tags))
	for i, tag := range tags {
		quoted[i] = strings.ReplaceAll(regexp.QuoteMeta(tag), `"`, `\x22`)
	}
	query := fmt.Sprintf(`attr(tags, "(\[|, )(%s)(,|\])", tests(%s))`, strings.Join(quoted, "|"), s.tagUniverse())
	args := slices.Concat(s.Line.Startup, []string{"query"}, s.loadingFlags(), []string{injection, "--keep_going", "--output=label"})
	if s.Version.AtLeast(7) {
		args = append(args, "--consistent_labels") // as TEST_TARGET spells them
	}
	var stdout, stderr strings.Builder
	program := s.program
	program.Stdout, program.Stderr = &stdout, &stderr
	code, err := program.run(append(args, query))
	if err != nil {
		return nil, err
	}
	if code != 0 && code != exitPartialQuery {
		return nil, fmt.Errorf("cannot find the tests tagged %s; select them with match in the settings file, or mend this:\n%s",
			strings.Join(tags, " or "), strings.TrimSpace(stderr.String()))
	}
	labels := strings.FieldsFunc(stdout.String(), func(r rune) bool { return r == '\n' })
	slices.Sort(labels)
	return labels, nil
}

// tagUniverse is whole repositories, not the run's patterns, which would give each choice of tests its own cache keys.
func (s *Session) tagUniverse() string {
	universe := []string{`"//..."`}
	for _, pattern := range slices.Concat(s.Line.Targets, s.Line.Rest) {
		if name, _, ok := strings.Cut(pattern, "//"); ok && strings.HasPrefix(name, "@") && strings.Trim(name, "@") != "" {
			universe = append(universe, `"`+name+`//..."`)
		}
	}
	slices.Sort(universe)
	return strings.Join(slices.Compact(universe), " + ")
}

// loadingFlags repeats the run's flags that decide how packages load. A query inherits none from
// "build" lines, and without them would see other targets and fetch repositories again.
func (s *Session) loadingFlags() []string {
	names := strings.Fields(`allow_yanked_versions check_direct_dependencies credential_helper deleted_packages distdir
		downloader_config enable_bzlmod enable_workspace experimental_cc_shared_library experimental_downloader_config
		experimental_google_legacy_api experimental_repo_remote_exec ignore_dev_dependency incompatible_autoload_externally
		incompatible_disallow_empty_glob inject_repository lockfile_mode override_module override_repository package_path
		registry repo_env repository_cache vendor_dir`)
	var inherited, flags []string
	for _, option := range s.Options {
		switch {
		case slices.Contains(names, option.Name):
			flags = append(flags, "--"+option.Name+"="+option.Value)
		case option.Name == "action_env" && !s.Version.AtLeast(9):
			inherited = append(inherited, "--repo_env="+option.Value) // repository rules see these too, beneath --repo_env
		}
	}
	return append(inherited, flags...)
}

// missedTags returns a test that carries a selector's tag although the query did not find it.
func missedTags(settings config.Settings, build *bep.Build) (label, tag string, found bool) {
	for _, selector := range selectors(&settings) {
		for _, target := range build.Targets {
			at := slices.IndexFunc(target.Tags, func(tag string) bool { return slices.Contains(selector.Tags, tag) })
			if at >= 0 && len(target.Results) > 0 && !selector.Matches(target.Label) {
				return target.Label, target.Tags[at], true
			}
		}
	}
	return "", "", false
}
