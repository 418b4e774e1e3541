package explain

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/cache/fingerprint"
)

const (
	unset              = "(unset)"
	maxShownWords      = 6
	maxRememberedPairs = 1000
)

// comparePairs finds the variables and platform properties that differ.
func (t *tracer) comparePairs(action, old *fingerprint.Action) (changes causeSet) {
	for _, f := range t.differingPairs(old.Env, action.Env) {
		if f.reason = buildVariableChanged; t.isTest(action) {
			f.reason = testVariableChanged
		}
		changes = t.causes.union(changes, t.judgeVariable(f, action, old))
	}
	for _, f := range t.differingPairs(old.Platform, action.Platform) {
		f.reason = propertyChanged
		changes = t.causes.union(changes, t.judgeProperty(f, action, old))
	}
	return changes
}

// differingPairs returns each name whose value differs, with both values.
func (t *tracer) differingPairs(oldList, list fingerprint.Ref) []finding {
	found, known := t.pairs[[2]fingerprint.Ref{oldList, list}]
	if known || list == oldList {
		return found
	}
	values := map[string][2]string{}
	for side, entries := range t.differingWords(oldList, list) {
		for _, entry := range entries {
			name, value, _ := strings.Cut(entry, "=")
			pair, seen := values[name]
			if !seen {
				pair = [2]string{unset, unset}
			}
			pair[side] = value
			values[name] = pair
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		// One build may know a value for a secret, and hide it, where the other does not.
		if old, now := values[name][0], values[name][1]; old != fingerprint.Hide(now) && now != fingerprint.Hide(old) {
			found = append(found, finding{subject: name, old: old, new: now})
		}
	}
	// Most actions share a few lists, but each test has its own.
	if len(t.pairs) < maxRememberedPairs {
		t.pairs[[2]fingerprint.Ref{oldList, list}] = found
	}
	return found
}

// differingWords returns, in their order, the words that each list has more often than the other.
func (t *tracer) differingWords(oldList, list fingerprint.Ref) (words [2][]string) {
	t.oldWords, t.words = t.build.Leaves(t.oldWords[:0], oldList), t.build.Leaves(t.words[:0], list)
	before, after := t.oldWords, t.words
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		before, after = before[1:], after[1:]
	}
	for len(before) > 0 && len(after) > 0 && before[len(before)-1] == after[len(after)-1] {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	surplus := map[fingerprint.Ref]int{}
	for _, word := range before {
		surplus[word]++
	}
	for _, word := range after {
		if surplus[word]--; surplus[word] < 0 {
			words[1] = append(words[1], t.build.Text(word))
		}
	}
	for _, word := range before {
		if surplus[word] > 0 {
			surplus[word]--
			words[0] = append(words[0], t.build.Text(word))
		}
	}
	return words
}

func (t *tracer) compareArgs(action, old *fingerprint.Action, inputsChanged bool) causeSet {
	if action.Args == old.Args {
		return nil
	}
	words := t.differingWords(old.Args, action.Args)
	if len(words[0])+len(words[1]) == 0 {
		if slices.Equal(t.oldWords, t.words) {
			return nil
		}
		return t.unlessEdited(finding{reason: argsReordered, subject: "order of arguments"}, action, old)
	}
	changes := t.takeRulesFlag(&words)
	var rest [2][]string
	if len(words[0]) == len(words[1]) {
		for i := range words[0] {
			if before, after, ok := movedFolder(words[0][i], words[1][i]); ok {
				changes = t.causes.union(changes, t.causes.add(finding{reason: pathMoved, subject: after, old: before, new: after}))
			} else if before, ok := madeRelative(words[0][i], words[1][i]); ok {
				changes = t.causes.union(changes, t.causes.add(finding{reason: pathMadeRelative, subject: before, old: words[0][i], new: words[1][i]}))
			} else {
				rest[0], rest[1] = append(rest[0], words[0][i]), append(rest[1], words[1][i])
			}
		}
		words = rest
	}
	all := slices.Concat(words[1], words[0])
	// A file that joins or leaves the inputs does the same on the command line.
	if len(all) == 0 || inputsChanged && !slices.ContainsFunc(all, isNotAFile) {
		return changes
	}
	changed := finding{reason: commandChanged, subject: t.name(action), old: someWords(words[0]), new: someWords(words[1])}
	if i := slices.IndexFunc(all, func(word string) bool { return strings.HasPrefix(word, "-") }); i >= 0 {
		changed.reason = flagChanged
		changed.subject, _, _ = strings.Cut(all[i], "=")
	}
	return t.causes.union(changes, t.unlessEdited(changed, action, old))
}

func isNotAFile(word string) bool {
	return strings.HasPrefix(word, "-") || strings.HasPrefix(word, fingerprint.HiddenPrefix) || !strings.ContainsAny(word, "/.")
}

func someWords(words []string) string {
	if len(words) == 0 {
		return "(absent)"
	}
	if len(words) > maxShownWords {
		return strings.Join(words[:maxShownWords], " ") + " and " + strconv.Itoa(len(words)-maxShownWords) + " more"
	}
	return strings.Join(words, " ")
}

// movedFolder recognises one word with two absolute paths, and returns them without their common end.
func movedFolder(oldWord, word string) (before, after string, ok bool) {
	start := absolutePathStart(word)
	if start < 0 || !strings.HasPrefix(oldWord, word[:start+1]) {
		return "", "", false
	}
	old, now := strings.Split(oldWord[start:], "/"), strings.Split(word[start:], "/")
	for len(old) > 2 && len(now) > 2 && old[len(old)-1] == now[len(now)-1] {
		old, now = old[:len(old)-1], now[:len(now)-1]
	}
	return strings.TrimRight(strings.Join(old, "/"), `"');`), strings.TrimRight(strings.Join(now, "/"), `"');`), true
}

// madeRelative recognises a word whose absolute path has become a relative one to a file of the same name.
func madeRelative(oldWord, word string) (absolute string, ok bool) {
	start := absolutePathStart(oldWord)
	if start < 0 || absolutePathStart(word) >= 0 || !strings.HasPrefix(word, oldWord[:start]) {
		return "", false
	}
	return oldWord[start:], path.Base(oldWord) == path.Base(word[start:])
}

// absolutePathStart returns where an absolute path starts in /x, -I/x, --flag=/x or "/x", or else -1.
func absolutePathStart(word string) int {
	before, after, found := strings.Cut(word, "/")
	attached := strings.HasPrefix(before, "-") && (len(before) == 2 || before == "-isystem" || before == "-iquote")
	if found && !strings.HasPrefix(after, "/") && (before == "" || attached || strings.ContainsAny(before[len(before)-1:], `=,"'(`)) {
		return len(before)
	}
	return -1
}
