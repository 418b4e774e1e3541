package fingerprint

import (
	"bytes"
	"maps"
	"slices"
	"strings"
)

const (
	maxContents   = 12
	maxFields     = 100
	maxFieldBytes = 200
)

// NoteCaller hides the secrets of the environment that Bazel was started in, and notes which of its
// variables reached an action.
func (b *Build) NoteCaller(env []string) {
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); b.has(name + "=" + MaskValue(name, value)) {
			b.FromCaller = append(b.FromCaller, name)
		}
	}
	b.HideSecretsOf(env)
}

// NoteContent records what an input held, if an action read a file whose path ends in /name. With
// a name of the form --flag=, it records what the value of that argument stands for.
func (b *Build) NoteContent(name string, fields Fields) {
	if len(fields) == 0 {
		return
	}
	prefix, suffix := []byte(name), []byte("/"+name)
	for ref := range Ref(b.Len()) {
		path, _, _ := b.File(ref)
		if bytes.HasSuffix(b.Bytes(path), suffix) || bytes.HasPrefix(b.Bytes(ref), prefix) {
			b.addContent(b.contentOf(ref), fields.bounded())
		}
	}
	b.concealFacts(&b.Facts)
}

// contentOf returns the key in Contents of a file or a flag, and 0 for anything else.
func (b *Build) contentOf(ref Ref) uint64 {
	if text := b.Bytes(ref); bytes.HasPrefix(text, []byte("--")) {
		return hashContent(text)
	}
	_, content, _ := b.File(ref)
	return content
}

// InheritContents keeps an earlier build's notes on the files and flags that inherited actions still have.
func (b *Build) InheritContents(earlier *Facts) {
	if len(earlier.Contents) == 0 {
		return
	}
	for ref, reached := range b.Reachable(b.Actions) {
		if content := b.contentOf(Ref(ref)); reached && earlier.Contents[content] != nil {
			b.addContent(content, earlier.Contents[content])
		}
	}
}

func (b *Build) addContent(content uint64, fields Fields) {
	if b.Contents == nil {
		b.Contents = map[uint64]Fields{}
	}
	if content != 0 && b.Contents[content] == nil && len(b.Contents) < maxContents {
		b.Contents[content] = fields
	}
}

// bounded keeps the first fields, and of a long value its start and a hash of the rest.
func (f Fields) bounded() Fields {
	kept, names := Fields{}, slices.Sorted(maps.Keys(f))
	for _, name := range names[:min(len(names), maxFields)] {
		if kept[name] = f[name]; len(f[name]) > maxFieldBytes {
			kept[name] = strings.ToValidUTF8(f[name][:maxFieldBytes], "") + Hide(f[name][maxFieldBytes:])
		}
	}
	return kept
}

// Differences returns the sorted names whose values differ, or that only one side has.
func (f Fields) Differences(other Fields) []string {
	var names []string
	for _, name := range slices.Concat(slices.Collect(maps.Keys(f)), slices.Collect(maps.Keys(other))) {
		if f[name] != other[name] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
