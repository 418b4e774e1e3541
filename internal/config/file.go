package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpushard/internal/base/charset"
	"gpushard/internal/result"
)

const maxFileSize = 1 << 20

// Pattern is a user's addition to the messages by which failures are classed.
type Pattern struct {
	Regex string       `json:"regex"`
	Cause result.Cause `json:"cause"`
}

// ReadFile applies a settings file to settings.
func ReadFile(path string, settings *Settings) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot read the settings file: %w", err)
	}
	defer file.Close()
	source, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return fmt.Errorf("cannot read the settings file: %w", err)
	}
	if len(source) > maxFileSize {
		return fmt.Errorf("%s is over the 1 MiB limit of a settings file; select tests by pattern, not one by one", path)
	}
	source = charset.ToUTF8(source)
	if err = parse(path, source, settings); err != nil {
		// A refused file still says where the failed report goes, even if its other lines are not TOML.
		line, _ := parseTable(path, regexp.MustCompile(`(?m)^[ \t"']*report-dir\b.*\n?`).Find(source))
		_, _ = applyOptions(line, settings)
	}
	return err
}

func parse(path string, source []byte, settings *Settings) error {
	top, err := parseTable(path, source)
	if err != nil {
		return err
	}
	settings.File = path
	valid := []string{"test", "workaround", "pattern"}
	for _, option := range options() {
		valid = append(valid, option.name)
	}
	if err := top.checkKeys(valid); err != nil {
		return err
	}
	if _, err := applyOptions(top, settings); err != nil {
		return err
	}
	if settings.Tests, err = readEach(top, "test", readTestRule); err != nil {
		return err
	}
	for i, line := range top.headerLines("test", len(settings.Tests)) {
		settings.Tests[i].Line = line
	}
	if settings.Patterns, err = readEach(top, "pattern", readPattern); err != nil {
		return err
	}
	var names []string
	settings.Workarounds, err = readEach(top, "workaround", func(t table) (Workaround, error) {
		workaround, err := readWorkaround(t)
		if err == nil && slices.Contains(names, workaround.Name) {
			err = t.errorf("name", "an earlier workaround is also named %q; give each its own name", workaround.Name)
		}
		names = append(names, workaround.Name)
		return workaround, err
	})
	return err
}

func readEach[T any](top table, key string, read func(table) (T, error)) ([]T, error) {
	tables, err := top.tables(key)
	if err != nil {
		return nil, err
	}
	var all []T
	for _, t := range tables {
		one, err := read(t)
		if err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, nil
}

// applyOptions sets the options that a table has, and returns their text by name.
func applyOptions(t table, settings *Settings) (map[string]string, error) {
	texts := map[string]string{}
	for _, key := range t.keys() {
		option, ok := findOption(key)
		if !ok {
			continue
		}
		text, err := t.text(key)
		if key == "gpus" || key == "locks" {
			var entries []string
			entries, err = t.list(key)
			text = strings.Join(entries, ",")
		}
		if err != nil {
			return nil, err
		}
		if option.path && text != "" && !filepath.IsAbs(text) {
			text = filepath.Join(filepath.Dir(t.file), text)
		}
		if err := option.set(settings, text); err != nil {
			return nil, t.errorf(key, "%s: %w", key, err)
		}
		texts[key] = text
	}
	return texts, nil
}

func readTestRule(t table) (rule TestRule, err error) {
	valid := []string{"match", "tags", "run"}
	for _, option := range options() {
		if option.perTest {
			valid = append(valid, option.name)
		}
	}
	if _, ok := t.values["gpus"]; ok {
		return rule, t.errorf("gpus", `unknown key "gpus" in [[test]]; the number of GPUs is "count"`)
	}
	if err = t.checkKeys(valid); err != nil {
		return rule, err
	}
	if rule.Run, err = t.list("run"); err != nil {
		return rule, err
	}
	if rule.Run == nil || t.values["match"] != nil || t.values["tags"] != nil {
		if rule.Selector, err = readSelector(t); err != nil {
			return rule, err
		}
	}
	rule.Set, err = applyOptions(t, &Settings{})
	return rule, err
}

func readPattern(t table) (pattern Pattern, err error) {
	if err = t.checkKeys([]string{"regex", "cause"}); err != nil {
		return pattern, err
	}
	if pattern.Regex, err = t.text("regex"); err != nil {
		return pattern, err
	}
	compiled, err := regexp.Compile(pattern.Regex)
	if err != nil {
		return pattern, t.errorf("regex", "regex: %w", err)
	}
	if compiled.MatchString("") {
		return pattern, t.errorf("regex", "[[pattern]] needs a regex that does not match every line")
	}
	cause, err := t.text("cause")
	if err != nil {
		return pattern, err
	}
	causes := []string{string(result.CauseDevice), string(result.CauseCrowding), string(result.CauseSetup), string(result.CauseTest)}
	if !slices.Contains(causes, cause) {
		return pattern, t.errorf("cause", "cause %q is not one of %s; the nearest is %q", cause, strings.Join(causes, ", "), Nearest(cause, causes))
	}
	pattern.Cause = result.Cause(cause)
	return pattern, nil
}
