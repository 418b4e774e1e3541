package explain

import (
	"regexp"
	"slices"
	"sync"

	"gpushard/internal/cache/fingerprint"
)

const lostSubject = "lost outputs"

var digestInText = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b[0-9a-f]{40,128}\b`) })

// lostContents returns the blobs that one of Bazel's complaints names.
func lostContents(complaint string) (contents []uint64) {
	for _, digest := range digestInText().FindAllString(complaint, -1) {
		contents = append(contents, fingerprint.ContentOf(digest))
	}
	return contents
}

// disownLostHits counts as misses the hits whose outputs the cache then could not deliver. Bazel
// logs a hit when it finds the action's entry, and fetches the outputs only when they are needed.
func (t *tracer) disownLostHits() {
	for i := range t.actions {
		if action := &t.actions[i]; len(t.now.Lost) > 0 && action.Is(fingerprint.Hit) {
			t.words = t.build.Leaves(t.words[:0], action.Outputs)
			if slices.ContainsFunc(t.words, func(output fingerprint.Ref) bool {
				_, content, _ := t.build.File(output)
				return slices.Contains(t.now.Lost, content)
			}) {
				action.Flags &^= fingerprint.Hit
				t.lost[i] = true
			}
		}
	}
}

// addUnloggedFault accounts for lost outputs, or an error that ended the build, when no logged
// action shows them: Bazel does not log an action that it could not start.
func (t *tracer) addUnloggedFault(e *Explanation) {
	fault := finding{reason: blobsLost, subject: lostSubject}
	if !t.now.LostBlobs {
		if fault = (finding{reason: cacheFailed, subject: t.now.Error}); !t.now.Stopped {
			return
		}
	}
	at := slices.IndexFunc(e.Causes, func(c Cause) bool { return c.Kind == fault.reason.kind() && c.Subject == fault.subject })
	if at < 0 {
		at, e.Causes = len(e.Causes), append(e.Causes, t.newCause(fault, tally{actions: 1}))
		e.Spawns, e.Misses, e.WastedMisses, e.UpToDate = e.Spawns+1, e.Misses+1, e.WastedMisses+1, false
	}
	if t.now.Stopped { // what ended the build matters more than what was slow
		cause := e.Causes[at]
		e.Causes = slices.Insert(slices.Delete(e.Causes, at, at+1), 0, cause)
	}
}
