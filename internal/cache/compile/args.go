package compile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gpushard/internal/format/ccache"
)

const (
	absent        = "(absent)"
	maxShownWords = 6
	// pathOption groups the words that name a path outside the project.
	pathOption = "/"
)

// refusedFlags start the flags with which ccache does not cache, so that the one at fault can be named.
var refusedFlags = []string{
	"-save-temps", "--save-temps", "-fmodules", "-fmodule-", "-ftime-trace", "-frepo", "-gtoggle", "-analyze", "--analyze",
	"-Winvalid-pch", "-include-pch", "-fpch-preprocess", "-fprofile-", "-fauto-profile", "-fplugin", "-MJ", "-Wp,", "-keep", "--keep",
}

func wasRefused(result ccache.Result) bool {
	return result != "" && result != ccache.Hit && result != ccache.Miss
}

// refusal names the flag for which the launcher would not cache an object, or else its reason.
func (t *tracer) refusal(o *object) int {
	if o.Result == "disabled" || o.Result == "recache" {
		return t.find(launcherDisabled, t.now.Launcher.Name, "", "")
	}
	if strings.HasPrefix(string(o.Result), "-") {
		return t.find(flagRefused, string(o.Result), "", "")
	}
	if o.Result == "could_not_use_precompiled_header" {
		return t.find(precompiledHeader, "precompiled header", "", "")
	}
	for _, prefix := range refusedFlags {
		if flag, ok := t.wordWith(o, prefix); ok {
			return t.find(flagRefused, flag, "", "")
		}
	}
	return t.find(otherRefusal, string(o.Result), "", "")
}

func (b *build) wordWith(o *object, prefix string) (string, bool) {
	for index := range o.Args.all() {
		if text := b.Words.All[index].Text; strings.HasPrefix(text, prefix) {
			return text, true
		}
	}
	return "", false
}

// optionOf returns the part of a word that stays when its value changes.
func optionOf(text string) string {
	name, _, _ := strings.Cut(text, "=")
	switch {
	case strings.Contains(name, "/") && !isOurs(name):
		return pathOption
	case strings.HasPrefix(name, "-O"):
		return "-O"
	}
	return name
}

// compareArgs makes one finding of each option that differs.
func (t *tracer) compareArgs(o, old *object) (found []int) {
	if slices.Equal(o.Args, old.Args) {
		return nil
	}
	surplus := map[int]int{}
	for index := range old.Args.all() {
		surplus[index]--
	}
	for index := range o.Args.all() {
		surplus[index]++
	}
	type change struct {
		old, now []string
		stamp    bool
	}
	changes := map[string]change{}
	for _, index := range slices.Sorted(maps.Keys(surplus)) {
		if surplus[index] == 0 {
			continue
		}
		w := t.Words.All[index]
		c := changes[optionOf(w.Text)]
		if c.stamp = c.stamp || w.Stamp; surplus[index] < 0 {
			c.old = append(c.old, w.Text)
		} else {
			c.now = append(c.now, w.Text)
		}
		changes[optionOf(w.Text)] = c
	}
	edited := t.now.Configuration.onlyEditedSince(t.before.Configuration)
	if len(changes) == 0 && edited {
		return []int{t.find(flagEdited, "order of arguments", "", "")}
	} else if len(changes) == 0 {
		return []int{t.find(argsReordered, "order of arguments", "", "")}
	}
	for _, option := range slices.Sorted(maps.Keys(changes)) {
		c, why := changes[option], flagChanged
		subject, _, _ := strings.Cut(slices.Concat(c.now, c.old)[0], "=")
		if replaced := c.old != nil && c.now != nil; replaced && c.stamp {
			why = stampedFlag
		} else if replaced && option == pathOption {
			why = outsidePathMoved
		} else if edited {
			why = flagEdited
		}
		found = append(found, t.find(why, subject, someWords(c.old), someWords(c.now)))
	}
	return found
}

func someWords(words []string) string {
	if len(words) > maxShownWords {
		words = append(words[:maxShownWords:maxShownWords], "...")
	}
	return cmp.Or(strings.Join(words, " "), absent)
}

// compareFolders finds where the path of the checkout or of the build folder is in an object's key.
func (t *tracer) compareFolders(o *object) (found []int) {
	now, before := t.now, t.before
	sourceMoved, buildMoved := now.Source != before.Source, now.Build != before.Build
	if !sourceMoved && !buildMoved {
		return nil
	}
	var inCommand, debugInfo, mapped bool
	for index := range o.Args.all() {
		text := t.Words.All[index].Text
		holds := sourceMoved && strings.Contains(text, sourceMarker) || buildMoved && strings.Contains(text, buildMarker)
		if holds && strings.HasPrefix(text, "-D") && now.Launcher.RelativePaths {
			found = append(found, t.find(pathInDefinition, optionOf(text), before.Source, now.Source))
		}
		inCommand = inCommand || holds
		mapped = mapped || strings.Contains(text, "-prefix-map=")
		if strings.HasPrefix(text, "-g") && !strings.HasPrefix(text, "-gencode") {
			debugInfo = text != "-g0"
		}
	}
	from, to := before.Source, now.Source
	if !sourceMoved {
		from, to = before.Build, now.Build
	}
	switch {
	case inCommand && !now.Launcher.RelativePaths || debugInfo && buildMoved && !mapped && !now.Launcher.AnyFolder:
		found = append(found, t.find(checkoutMoved, to, from, to))
	case now.Launcher.RelativePaths && before.Launcher.RelativePaths && now.route() != before.route():
		found = append(found, t.find(layoutChanged, now.Build, before.route(), now.route()))
	}
	return found
}
