package sweep

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/frontend/sweep/delimited"
	"gpushard/internal/frontend/sweep/space"
)

const maxCanonicalBytes = 1 << 20 // for each configuration

// classify returns a key for each configuration that is the same for equal ones.
func (s *Sweep) classify(ctx context.Context, configs [][]string) ([]space.Key, error) {
	keys := make([]space.Key, len(configs))
	for i, values := range configs {
		keys[i] = s.input.columns.Key(values)
	}
	if s.commands.canonicalize == nil || len(configs) == 0 {
		return keys, nil
	}
	// A resumed sweep lists most configurations twice: in its input and in its results.
	places := make(map[space.Key]int, len(keys))
	var distinct [][]string
	for i, key := range keys {
		if _, ok := places[key]; !ok {
			places[key], distinct = len(distinct), append(distinct, configs[i])
		}
	}
	canonicalize := s.canonicalizeAll
	if s.input.reaches(s.commands.canonicalize) {
		canonicalize = s.canonicalizeEach
	}
	classes, err := canonicalize(ctx, distinct)
	if err != nil {
		return nil, fmt.Errorf("--canonicalize: %w", err)
	}
	for i, key := range keys {
		keys[i] = classes[places[key]]
	}
	return keys, nil
}

// canonicalizeEach runs the command once for each configuration.
func (s *Sweep) canonicalizeEach(ctx context.Context, configs [][]string) ([]space.Key, error) {
	classes := make([]space.Key, len(configs))
	return classes, s.forEach(ctx, len(configs), func(ctx context.Context, i int) error {
		text, err := s.textOf(ctx, s.commands.canonicalize, configs[i], nil, maxCanonicalBytes)
		if err == nil && strings.TrimSpace(text) == "" {
			err = errors.New("it printed nothing, which would make unlike configurations equal")
		}
		if err != nil {
			return fmt.Errorf("%.200s: %w", s.input.name(configs[i]), err)
		}
		classes[i] = space.KeyOfText(text + s.unseenPart(configs[i]))
		return nil
	})
}

// unseenPart returns the problem or the candidate if the command is given only the other. Equal
// problems must not make their candidates equal, nor equal candidates their problems.
func (s *Sweep) unseenPart(values []string) string {
	seesProblem := s.input.firstIsLine && s.input.uses(s.commands.canonicalize, "") ||
		slices.ContainsFunc(s.input.problem.Names, func(name string) bool { return s.input.uses(s.commands.canonicalize, name) })
	switch {
	case !s.tunes():
		return ""
	case !seesProblem:
		return "\x00" + s.input.name(s.input.withCandidate(values, ""))
	case !s.input.uses(s.commands.canonicalize, candidateColumn):
		return "\x00" + s.input.candidate(values)
	}
	return ""
}

// canonicalizeAll runs the command once, as a filter with a line for each configuration.
func (s *Sweep) canonicalizeAll(ctx context.Context, configs [][]string) ([]space.Key, error) {
	var lines strings.Builder
	for _, values := range configs {
		if s.Results != "" {
			values = values[:len(s.input.problem.Names)]
		}
		line := delimited.Format(values, '\t')
		if len(values) == 1 {
			line = values[0] + "\n"
		}
		if strings.Count(line, "\n") > 1 {
			return nil, errors.New("a value spans lines, so a filter cannot read it; give the command placeholders")
		}
		lines.WriteString(line)
	}
	path := filepath.Join(s.workDir, "configs")
	if err := os.WriteFile(path, []byte(lines.String()), 0o600); err != nil {
		return nil, err
	}
	stdin, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	text, err := s.textOf(ctx, s.commands.canonicalize, configs[0], stdin, maxCanonicalBytes+16*lines.Len())
	if err != nil {
		return nil, err
	}
	classes := make([]space.Key, 0, len(configs))
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) == "" {
			return nil, fmt.Errorf("line %d of its output is empty, which would make unlike configurations equal", len(classes)+1)
		}
		classes = append(classes, space.KeyOfText(line))
	}
	if len(classes) != len(configs) {
		return nil, fmt.Errorf("it read %d lines and printed %d; without placeholders it must print one line for each", len(configs), len(classes))
	}
	return classes, nil
}
