package ctest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"gpushard/internal/base/charset"
	"gpushard/internal/base/environ"
)

// preset holds the fields of a test preset that gpushard takes over. ctest applies the rest, and has
// checked the files by the time they are read here.
type preset struct {
	Execution struct {
		Timeout, Jobs    json.RawMessage
		ResourceSpecFile string
	}
	OverwriteConfigurationFile []string
	Output                     struct{ Verbosity string }
	Filter                     struct {
		Include struct {
			Name, Label string
			Index       json.RawMessage
		}
		Exclude struct{ Name, Label string }
	}
}

// presetFiles is the test presets of a project by name, and the files that they came from.
type presetFiles struct {
	env     environ.Env
	source  string
	read    []string
	presets map[string]json.RawMessage
}

func (c *call) readPreset(name string) (chosen preset, err error) {
	source, _ := c.line.value("--source-dir")
	files := presetFiles{env: c.Env, source: absolute(c.Dir, source), presets: map[string]json.RawMessage{}}
	paths := []string{filepath.Join(files.source, "CMakePresets.json"), filepath.Join(files.source, "CMakeUserPresets.json")}
	if path, given := c.line.value("--presets-file"); given {
		paths = []string{absolute(c.Dir, path)}
	}
	for _, path := range paths {
		if err := files.load(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return chosen, fmt.Errorf("cannot read the presets: %w", err)
		}
	}
	if err := files.apply(name, &chosen); err != nil {
		return chosen, fmt.Errorf("cannot read the test preset %q: %w", name, err)
	}
	chosen.Execution.ResourceSpecFile = files.expand(chosen.Execution.ResourceSpecFile, files.source)
	return chosen, nil
}

func (f *presetFiles) load(path string) error {
	if slices.Contains(f.read, path) {
		return nil
	}
	f.read = append(f.read, path)
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var file struct {
		Include     []string
		TestPresets []json.RawMessage
	}
	if err := json.Unmarshal(charset.ToUTF8(data), &file); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, text := range file.TestPresets {
		var named struct{ Name string }
		if err := json.Unmarshal(text, &named); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		f.presets[named.Name] = text
	}
	for _, included := range file.Include {
		dir := filepath.Dir(path)
		if err := f.load(absolute(dir, f.expand(included, dir))); err != nil {
			return err
		}
	}
	return nil
}

// expand replaces the macros that do not depend on a preset.
func (f *presetFiles) expand(text, fileDir string) string {
	values := map[string]string{
		"sourceDir": f.source, "sourceParentDir": filepath.Dir(f.source), "sourceDirName": filepath.Base(f.source),
		"fileDir": fileDir, "hostSystemName": "Linux", "dollar": "$", "pathListSep": ":",
	}
	macro := regexp.MustCompile(`\$(p?env)?\{([^}]*)\}`)
	return macro.ReplaceAllStringFunc(text, func(whole string) string {
		parts := macro.FindStringSubmatch(whole)
		if parts[1] != "" {
			return f.env.Get(parts[2])
		}
		return cmp.Or(values[parts[2]], whole)
	})
}

// apply lays a preset over its parents, of which the first counts most.
func (f *presetFiles) apply(name string, to *preset) error {
	text, found := f.presets[name]
	if !found {
		return fmt.Errorf("no file of presets has %q", name)
	}
	var own struct{ Inherits any }
	if err := json.Unmarshal(text, &own); err != nil {
		return err
	}
	parents, isList := own.Inherits.([]any)
	if !isList && own.Inherits != nil {
		parents = []any{own.Inherits}
	}
	for _, parent := range slices.Backward(parents) {
		if err := f.apply(fmt.Sprint(parent), to); err != nil {
			return err
		}
	}
	return json.Unmarshal(text, to)
}
