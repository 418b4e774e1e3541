package session

import (
	"fmt"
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
}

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

func (s *Session) warnOfUnusedSettings(run result.Run) {
	names, tags := s.rules.names, []string{}
	for _, test := range run.Tests {
		names = append(names, test.Name)
	}
	for tag := range s.rules.tags {
		tags = append(tags, tag)
	}
rules:
	for _, rule := range s.Settings.Tests {
		for _, name := range names {
			if rule.Matches(name) {
				continue rules
			}
		}
		switch _, byCommand := s.rules.byCommand.Load(rule.Line); {
		case rule.Selects("", tags), byCommand:
		case len(rule.Tags) > 0 && len(rule.Match) == 0 && len(tags) == 0:
			s.Console.Warnf("%s:%d: this [[test]] rule matched nothing: it selects by tags, and no %s test of this run has any; select with match",
				s.Settings.File, rule.Line, s.Tool)
		default:
			s.Console.Warnf("%s:%d: this [[test]] rule matched nothing; correct or remove it. Names here look like %.200q", s.Settings.File, rule.Line, names[0])
		}
	}
	for _, w := range run.Workarounds {
		if w.Uses == 0 {
			s.Console.Warnf("workaround %s matched nothing in this run; correct its match and cases or remove it", console.Printable(w.Name))
		}
	}
}
