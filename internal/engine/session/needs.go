package session

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/result"
)

// ruleUse notes the settings that a run has used, so that it can name those that it has not.
type ruleUse struct {
	mu sync.Mutex
	// tags holds the tags of every test whose needs were asked for.
	tags map[string]bool
	// names holds those tests' own names, which the report may have changed.
	names []string
	// byCommand holds the lines of the rules whose run has selected a test.
	byCommand sync.Map
	overruled []overruled
}

// overruled is a setting that the front end cannot apply.
type overruled struct{ setting, why string }

func (u *ruleUse) note(name string, tags []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.tags == nil {
		u.tags = map[string]bool{}
	}
	for _, tag := range tags {
		u.tags[tag] = true
	}
	u.names = append(u.names, name)
}

// Needs returns a test's needs and what set them. It is safe for concurrent use.
func (s *Session) Needs(test config.Subject) (config.Needs, []config.Declaration, error) {
	s.rules.note(test.Name, test.Tags)
	for _, rule := range s.Settings.Tests {
		if rule.SelectsCommand(test.Commands) {
			s.rules.byCommand.Store(rule.Line, true)
		}
	}
	needs, why, err := s.Settings.Explain(test)
	if err != nil {
		err = fmt.Errorf("%.200s: %w", console.Printable(test.Name), err)
	}
	return needs, why, err
}

// CannotApply says that the front end overrules some settings, and why, so that a rule which has one
// gets a warning. Each is a name, or NAME=VALUE if only that value is overruled.
func (s *Session) CannotApply(why string, settings ...string) {
	s.rules.mu.Lock()
	defer s.rules.mu.Unlock()
	for _, setting := range settings {
		s.rules.overruled = append(s.rules.overruled, overruled{setting, why})
	}
}

// unusedPart says what of a rule the run has not used, or is empty.
func (s *Session) unusedPart(rule config.TestRule, names, tags []string) string {
	_, byCommand := s.rules.byCommand.Load(rule.Line)
	used := byCommand || rule.Selects("", tags) || slices.ContainsFunc(names, rule.Matches)
	noTags := len(rule.Tags) > 0 && len(tags) == 0
	switch {
	case noTags && !used && len(rule.Match) == 0:
		return fmt.Sprintf("matched nothing: it selects by tags, and no %s test of this run has any; select with match", s.Tool)
	case !used:
		return fmt.Sprintf("matched nothing; correct or remove it. Names here look like %.200q", names[0])
	case noTags:
		return fmt.Sprintf("selected nothing by its tags, since no %s test of this run has any; add those tests to match", s.Tool)
	}
	for _, o := range s.rules.overruled {
		name, value, _ := strings.Cut(o.setting, "=")
		if set, has := rule.Set[name]; has && (value == "" || value == set) {
			return fmt.Sprintf("sets %s, which cannot apply: %s", o.setting, o.why)
		}
	}
	return ""
}

func (s *Session) warnOfUnusedSettings(run result.Run) {
	names, tags := s.rules.names, slices.Collect(maps.Keys(s.rules.tags))
	for _, test := range run.Tests {
		names = append(names, test.Name)
	}
	for _, rule := range s.Settings.Tests {
		if unused := s.unusedPart(rule, names, tags); unused != "" {
			s.Console.Warnf("%s:%d: this [[test]] rule %s", s.Settings.File, rule.Line, unused)
		}
	}
	for _, w := range run.Workarounds {
		if w.Uses == 0 {
			s.Console.Warnf("workaround %s matched nothing in this run; correct its match and cases or remove it", console.Printable(w.Name))
		}
	}
}
