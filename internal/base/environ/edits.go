package environ

import (
	"slices"
	"strings"
)

// Edit is one variable that was set or changed.
type Edit struct {
	Name, Before, After string
	WasSet              bool
}

// Edits are what one program did to an environment, kept so that a program far below it can undo them.
type Edits []Edit

// EditsBetween returns the variables that after sets otherwise than before.
func EditsBetween(before, after Env) (edits Edits) {
	for _, entry := range after {
		name, value, _ := strings.Cut(entry, "=")
		if old, wasSet := before.Lookup(name); !wasSet || old != value {
			edits = append(edits, Edit{Name: name, Before: old, After: value, WasSet: wasSet})
		}
	}
	return edits
}

// Undo returns env without the edits. A variable that has changed again since keeps its new value,
// less the folders that were added to it if it is a search path.
func (edits Edits) Undo(env Env) Env {
	for _, edit := range edits {
		switch value, set := env.Lookup(edit.Name); {
		case !set:
		case value == edit.After && edit.WasSet:
			env = env.With(edit.Name, edit.Before)
		case value == edit.After:
			env = env.Without(edit.Name)
		default:
			env = env.With(edit.Name, edit.undoIn(value))
		}
	}
	return env
}

// UndoIn takes the added folders out of a word into which a shell has expanded a search path.
func (edits Edits) UndoIn(word string) string {
	for _, edit := range edits {
		word = edit.undoIn(word)
	}
	return word
}

func (e Edit) undoIn(text string) string {
	if !strings.HasSuffix(e.Name, "PATH") {
		return text
	}
	for dir := range strings.SplitSeq(e.After, ":") {
		if !strings.HasPrefix(dir, "/") || slices.Contains(strings.Split(e.Before, ":"), dir) {
			continue
		}
		if text = strings.ReplaceAll(text, dir+":", ""); strings.HasSuffix(text, dir) {
			text = strings.TrimSuffix(strings.TrimSuffix(text, dir), ":")
		}
	}
	return text
}
