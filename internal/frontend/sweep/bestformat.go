package sweep

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpushard/internal/frontend/sweep/ledger"
	"gpushard/internal/frontend/sweep/shell"
)

// bestFormat is a --best-format. It is no shell command, so values go into it as they are.
type bestFormat struct {
	text  string
	names []string
	token *regexp.Regexp
}

func parseBestFormat(text string, in input) (*bestFormat, error) {
	f := &bestFormat{strings.TrimSuffix(text, `\n`), append(in.names(), "metric", "unit"), regexp.MustCompile(`\\[tn\\]|\{\{[^{}]*\}\}|\{[^{}]*\}`)}
	valid := slices.DeleteFunc(slices.Clone(f.names), func(name string) bool { return name == "dir" })
	for _, token := range f.token.FindAllString(text, -1) {
		if name := token[1 : len(token)-1]; token[0] == '{' && !slices.Contains(valid, name) && (shell.IsName(name) || strings.HasSuffix(name, "...")) {
			return nil, fmt.Errorf("--best-format: unknown placeholder %s; the valid ones are {%s}; write {%[1]s} for the braces themselves", token, strings.Join(valid, "}, {"))
		}
	}
	return f, nil
}

// formatBest returns a winner's line.
func (s *Sweep) formatBest(row ledger.Row) (string, error) {
	f, device := s.bestFormat, s.pool.Devices[0]
	if !row.Recipe.SameHardware(s.recipe) && (strings.Contains(f.text, "{cus}") || strings.Contains(f.text, "{chiplets}")) {
		return "", fmt.Errorf("--best-format cannot know {cus} or {chiplets} for %.200s, which ran on other GPUs than these; print it on those, or use --if-changed rerun",
			s.input.name(row.Values))
	}
	device.Arch = row.Arch
	values := append(s.input.fill(row.Values, device, ""), row.Metric.Digits(), row.Metric.Unit)
	line := f.token.ReplaceAllStringFunc(f.text, func(token string) string {
		inner := token[1 : len(token)-1]
		switch index := slices.Index(f.names, inner); {
		case token[0] == '\\':
			return map[byte]string{'t': "\t", 'n': "\n", '\\': `\`}[token[1]]
		case strings.HasPrefix(token, "{{"):
			return inner
		case index >= 0:
			return values[index]
		}
		return token
	})
	return strings.TrimSuffix(line, "\n") + "\n", nil
}
