package explain

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/secret"
	"gpushard/internal/cache/fingerprint"
	"gpushard/internal/config"
)

const (
	// `gpushard bazel` gives each test these two, with the hardware class and the settings.
	keyedFile = "gpushard-keyed.json"
	rulesFile = "gpushard-rules.json"
	// rulesFlag has a digest of rulesFile where that is no input. It is scrubbed from the key, in
	// which each test has only its own part of the rules.
	rulesFlag = "--rules-digest="
	// wrapperFile ends the path of the program that runs each test.
	wrapperFile = "gpushard_wrapper/gpushard"
	// pinFile is an input, and wrapperWordsField is in keyedFile, only with a --run_under of the user's.
	pinFile           = "gpushard_wrapper/pin.sh"
	wrapperWordsField = "wrapper_words"

	stableFile   = "stable-status.txt"
	volatileFile = "volatile-status.txt"
)

// noteStatus records the keys of Bazel's two status files.
func noteStatus(build *fingerprint.Build, status map[string]string) {
	stable, volatile := fingerprint.Fields{}, fingerprint.Fields{}
	for key, value := range status {
		shown := fingerprint.MaskValue(key, value)
		if key == "BUILD_HOST" || key == "BUILD_USER" {
			shown = value
		}
		if strings.HasPrefix(key, "STABLE_") || among(key, "BUILD_EMBED_LABEL BUILD_HOST BUILD_USER") {
			stable[key] = shown
		} else {
			volatile[key] = shown
		}
	}
	build.NoteContent(stableFile, stable)
	build.NoteContent(volatileFile, volatile)
}

// noteKeyed records the fields of the JSON files that tests are keyed on, and the state of the settings file.
func noteKeyed(build *fingerprint.Build, dir, workspace string) {
	for _, name := range []string{keyedFile, rulesFile} {
		var tree any
		if data, err := os.ReadFile(filepath.Join(dir, name)); dir == "" || err != nil || json.Unmarshal(data, &tree) != nil {
			continue
		}
		fields := fingerprint.Fields{}
		flatten(fields, "", tree)
		if settings, err := os.ReadFile(filepath.Join(workspace, config.FileName)); err == nil {
			fields[config.FileName] = fingerprint.Hide(string(settings))
		}
		if build.NoteContent(name, fields); name == rulesFile {
			build.NoteContent(rulesFlag, fields)
		}
	}
}

// flatten names each value by its path, as in class.arch or settings.tests[0].set.count.
func flatten(fields fingerprint.Fields, name string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			flatten(fields, strings.TrimPrefix(name+"."+key, "."), inner)
		}
	case []any:
		for i, inner := range value {
			if text, ok := inner.(string); ok {
				fields[name] = strings.TrimPrefix(fields[name]+" "+secret.Text(text), " ")
			} else {
				flatten(fields, fmt.Sprintf("%s[%d]", name, i), inner)
			}
		}
	case float64:
		fields[name] = numberText(name, value)
	default:
		if fields[name] = secret.Text(fmt.Sprint(value)); strings.Contains(name, ".env") {
			fields[name] = fingerprint.MaskValue(path.Ext(name)[1:], fmt.Sprint(value))
		}
	}
}

// numberText writes in seconds the settings that are stored in nanoseconds.
func numberText(name string, value float64) string {
	if strings.HasSuffix(name, "timeout") {
		return fmt.Sprintf("%gs", value/1e9)
	}
	return fmt.Sprintf("%.0f", value)
}

// fieldChange is how the fields of a small input differ between the builds.
type fieldChange struct {
	names    []string
	old, now fingerprint.Fields
}

// changeIn compares an input with the latest other content that its path had. It finds no names if
// either build has no note of it.
func (in *inputTracer) changeIn(name fingerprint.Ref, content uint64) fieldChange {
	now := in.build.Contents[content]
	for _, earlier := range in.notedContents[name] {
		if old := in.old.Contents[earlier]; earlier != content && now != nil {
			return fieldChange{now.Differences(old), old, now}
		}
	}
	return fieldChange{}
}

// describe gives a finding the differing fields' old and new values.
func (c fieldChange) describe(f finding) finding {
	spell := func(fields fingerprint.Fields) string {
		var pairs []string
		for _, name := range c.names[:min(len(c.names), maxListed)] {
			value, ok := fields[name]
			if !ok {
				value = unset
			}
			pairs = append(pairs, name+"="+value)
		}
		return strings.Join(pairs, "; ")
	}
	f.old, f.new = spell(c.old), spell(c.now)
	return f
}

func someNames(names []string) string {
	if len(names) > maxSubjects {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxSubjects], ", "), len(names)-maxSubjects)
	}
	return strings.Join(names, ", ")
}

func otherProgram() finding {
	return finding{reason: gpuSoftwareChanged, subject: "gpushard's version", about: "gpushard program"}
}

func otherWrapper() finding { return finding{reason: flagChanged, subject: "--run_under"} }

// judgeKeyed names what differs in the hardware class or settings that tests are keyed on.
func judgeKeyed(change fieldChange) finding {
	edited := slices.Contains(change.names, config.FileName)
	if slices.Equal(change.names, []string{wrapperWordsField}) {
		return otherWrapper()
	}
	// These are no settings: "salted" follows from Bazel's release.
	change.names = slices.DeleteFunc(change.names, func(name string) bool { return among(name, config.FileName+" salted "+wrapperWordsField) })
	f := change.describe(finding{reason: gpuKeyChanged, subject: "GPU class or test settings", about: someNames(change.names)})
	isClass := func(name string) bool { return strings.HasPrefix(name, "class.") }
	switch {
	case len(change.names) == 0:
	case slices.Contains(change.names, "class.arch") || slices.Contains(change.names, "class.model"):
		f.reason, f.subject = otherHardware, "GPU class ("+f.about+")"
	case slices.ContainsFunc(change.names, isClass):
		f.reason, f.subject = gpuSoftwareChanged, "GPU class ("+f.about+")"
	case slices.Contains(change.names, "program"):
		f = change.describe(otherProgram())
	case slices.Contains(change.names, "pool_size"):
		f.reason, f.subject = poolSizeChanged, "GPU class ("+f.about+")"
	case edited:
		f.reason, f.subject, f.about = sourceChanged, config.FileName, "was edited, which changed "+f.about
	default:
		f.reason, f.subject = testSettingsChanged, "test settings ("+f.about+")"
	}
	return f
}

// takeRulesFlag removes the wrapper's digest of the rules from the words that differ, and judges it.
func (t *tracer) takeRulesFlag(words *[2][]string) causeSet {
	var contents [2]uint64
	for side := range words {
		words[side] = slices.DeleteFunc(words[side], func(word string) bool {
			if strings.HasPrefix(word, rulesFlag) {
				contents[side] = fingerprint.ContentOf(word)
			}
			return strings.HasPrefix(word, rulesFlag)
		})
	}
	if contents == [2]uint64{} {
		return nil
	}
	var change fieldChange
	if old, now := t.old.Contents[contents[0]], t.build.Contents[contents[1]]; old != nil && now != nil {
		change = fieldChange{now.Differences(old), old, now}
	}
	f := judgeKeyed(change)
	f.maybeUnkeyed = true
	return t.causes.add(f)
}

func isStatusFile(name string) bool {
	return name == "bazel-out/"+stableFile || name == "bazel-out/"+volatileFile ||
		strings.HasPrefix(name, "bazel-out/") && strings.HasPrefix(path.Base(name), "build-info")
}

// judgeStatus makes one cause of all status files, and gathers the keys that changed in them.
func (in *inputTracer) judgeStatus(name fingerprint.Ref, content uint64, present bool) causeSet {
	text := in.build.Text(name)
	justUnstamped := in.before.options.Bool("stamp", false) && in.now.known && !in.now.options.Bool("stamp", false)
	if !present || strings.Contains(text, "redacted") || justUnstamped && !in.oldPaths[name] {
		return in.causes.add(finding{reason: stampDropped, subject: "status files"})
	}
	change := in.changeIn(name, content)
	for _, key := range change.names {
		in.status.old[key], in.status.now[key] = change.old[key], change.now[key]
	}
	// The stable keys come first: they are the user's, and the clock always differs.
	if path.Base(text) == stableFile {
		in.status.names = slices.Concat(change.names, in.status.names)
	} else {
		in.status.names = slices.Concat(in.status.names, change.names)
	}
	return in.causes.add(finding{reason: stamped, subject: "status files", about: text})
}
