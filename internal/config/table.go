package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// table is a TOML table that can say on which line each of its keys stands.
type table struct {
	file   string
	source []byte
	values map[string]any
	// section and position place a table in an array of tables. section is empty at the top.
	section  string
	position int
}

func parseTable(file string, source []byte) (table, error) {
	top := table{file: file, source: source}
	err := toml.Unmarshal(source, &top.values)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		if lines := strings.Split(string(source), "\n"); line >= 1 && line <= len(lines) && strings.Contains(lines[line-1], "\u00a0") {
			return top, fmt.Errorf("%s:%d: this line has a no-break space (U+00A0), as text pasted from a web page does; type plain spaces", file, line)
		}
		return top, fmt.Errorf("%s:%d: %s (the file is TOML: write key = value, with text in straight quotes)",
			file, line, strings.TrimPrefix(syntax.Error(), "toml: "))
	}
	if err != nil {
		return top, fmt.Errorf("%s: %w", file, err)
	}
	return top, nil
}

func (t table) keys() []string { return slices.Sorted(maps.Keys(t.values)) }

// errorf places a fault at a key, or at the table's header when it lacks that key.
func (t table) errorf(key, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", t.file, t.line(key), fmt.Errorf(format, args...))
}

func (t table) line(key string) int {
	var parser unstable.Parser
	parser.Reset(t.source)
	section, seen, fallback := "", map[string]int{"": 1}, 1
	for parser.NextExpression() {
		expression := parser.Expression()
		keys := expression.Key()
		keys.Next()
		name := string(keys.Node().Data)
		line := 1 + bytes.Count(t.source[:keys.Node().Raw.Offset], []byte("\n"))
		isHeader := expression.Kind != unstable.KeyValue
		if isHeader {
			section = name
			if keys.Next() {
				name = string(keys.Node().Data) // [workaround.env] continues the table before it
			} else {
				seen[section]++
				if section == t.section && seen[section] == t.position+1 {
					fallback = line
				}
			}
		}
		inside := section == t.section && seen[section] == t.position+1
		if name == key && (inside || isHeader && t.section == "") {
			return line
		}
		if section == "" && name == t.section {
			fallback = line // tables written inline
		}
	}
	return fallback
}

// headerLines returns the line on which each of the count tables of an array starts.
func (t table) headerLines(section string, count int) (lines []int) {
	var parser unstable.Parser
	parser.Reset(t.source)
	for line, counted := 1, uint32(0); parser.NextExpression(); {
		keys := parser.Expression().Key()
		if keys.Next() && parser.Expression().Kind == unstable.ArrayTable && string(keys.Node().Data) == section {
			offset := keys.Node().Raw.Offset
			line, counted = line+bytes.Count(t.source[counted:offset], []byte("\n")), offset
			lines = append(lines, line)
		}
	}
	if len(lines) != count { // written inline
		return slices.Repeat([]int{t.line(section)}, count)
	}
	return lines
}

// checkKeys refuses the first key that is not among the valid ones.
func (t table) checkKeys(valid []string) error {
	for _, key := range t.keys() {
		if !slices.Contains(valid, key) {
			where := ""
			if t.section != "" {
				where = " in [[" + t.section + "]]"
			}
			return t.errorf(key, "unknown key %q%s; the nearest valid one is %q", key, where, Nearest(key, valid))
		}
	}
	return nil
}

// tables returns the array of tables under key.
func (t table) tables(key string) ([]table, error) {
	value, ok := t.values[key]
	if !ok {
		return nil, nil
	}
	items, isList := value.([]any)
	var tables []table
	for position, item := range items {
		if values, ok := item.(map[string]any); ok {
			tables = append(tables, table{t.file, t.source, values, key, position})
		}
	}
	if !isList || len(tables) != len(items) {
		return nil, t.errorf(key, "%s must be written as [[%s]], with two brackets, once for each entry", key, key)
	}
	return tables, nil
}

// text returns a single value as a flag would spell it, and "" for an absent key.
func (t table) text(key string) (string, error) {
	value, present := t.values[key]
	text, ok := scalarText(value)
	if present && !ok {
		return "", t.errorf(key, "%s takes a single value, not a list or a table", key)
	}
	return text, nil
}

// list returns a value or a list of values.
func (t table) list(key string) ([]string, error) {
	value, present := t.values[key]
	if !present {
		return nil, nil
	}
	items, ok := value.([]any)
	if !ok {
		items = []any{value}
	}
	var texts []string
	for _, item := range items {
		if text, _ := scalarText(item); strings.TrimSpace(text) != "" {
			texts = append(texts, strings.TrimSpace(text))
		}
	}
	if len(texts) == 0 || len(texts) != len(items) {
		return nil, t.errorf(key, `%s takes "text" or ["a", "list"], and none may be empty`, key)
	}
	return texts, nil
}

func scalarText(value any) (string, bool) {
	switch value := value.(type) {
	case nil, []any, map[string]any:
		return "", false
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), true
	}
	return fmt.Sprint(value), true
}
