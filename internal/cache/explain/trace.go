package explain

import (
	"cmp"
	"slices"
	"strings"

	"gpushard/internal/cache/fingerprint"
)

// maxDepth bounds the recursion through producers and nested inputs. Logs list producers first,
// so real builds stay far below it.
const maxDepth = 100_000

// tracer finds the roots of one build's misses. Each action, file and set of inputs is examined once.
type tracer struct {
	build *fingerprint.Build
	// old is nil without an earlier build.
	old                 *fingerprint.Facts
	actions, oldActions []fingerprint.Action
	now, before         inForce
	// buildOptions and testOptions are the flags that differ between the builds and can change such actions.
	buildOptions, testOptions []string
	// matches has, for each action, the same one in the earlier build, or nil.
	matches []*fingerprint.Action

	causes registry
	// changes has, for each action, the roots of what differs from its match, once traced is set.
	changes []causeSet
	traced  []bool
	depth   int
	// unstable has, by action, the cause that its outputs are for the actions that read them.
	unstable map[int]causeSet
	inputs   inputTracer
	// edits is by the earlier action's Rules, and pairs by the two lists compared.
	edits map[fingerprint.Ref]*edits
	pairs map[[2]fingerprint.Ref][]finding
	// lost marks the actions that Bazel logged as hits, and whose outputs had gone.
	lost map[int]bool
	// strict is what seemsStrict found.
	strict *bool
	// oldWords and words are scratch space.
	oldWords, words []fingerprint.Ref
}

func (t *tracer) isTest(action *fingerprint.Action) bool {
	return string(t.build.Bytes(action.Mnemonic)) == "TestRunner"
}

// traceMisses returns the causes of each action, which are none for a hit.
func (t *tracer) traceMisses(anyHit bool, ask AskCache) []causeSet {
	t.changes, t.traced, t.unstable = make([]causeSet, len(t.actions)), make([]bool, len(t.actions)), map[int]causeSet{}
	t.edits, t.pairs = map[fingerprint.Ref]*edits{}, map[[2]fingerprint.Ref][]finding{}
	t.buildOptions = t.now.differing(t.before, shapesCommands)
	if t.testOptions = t.buildOptions; t.before.runsTests() {
		t.testOptions = slices.Concat(t.buildOptions, t.now.differing(t.before, shapesTests))
	}
	t.inputs.prepare(t)
	everyMiss := t.causeOfEveryMiss(anyHit)
	missed := make([]causeSet, len(t.actions))
	var unchanged []int
	for i := range t.actions {
		action := &t.actions[i]
		switch {
		case action.Is(fingerprint.Hit | fingerprint.WritesTestXML):
		case t.lost[i]:
			missed[i] = t.causes.add(finding{reason: blobsLost, subject: lostSubject})
		case action.Is(fingerprint.Uncacheable):
			missed[i] = t.causes.union(t.uncacheable(action), t.sourceChangesOf(i))
		case action.Is(fingerprint.NotRemotelyCacheable) && t.usesOnlyRemoteCache():
			missed[i] = t.causes.union(t.notRemotelyCacheable(action), t.sourceChangesOf(i))
		case t.matches[i] == nil && everyMiss != nil:
			missed[i] = everyMiss
		default:
			if missed[i] = t.causes.union(everyMiss, t.changesOf(i)); missed[i] == nil {
				unchanged = append(unchanged, i)
			}
		}
	}
	t.judgeUnchanged(unchanged, missed, ask)
	for i, cause := range t.unstable {
		if missed[i] != nil {
			missed[i] = t.causes.union(missed[i], cause)
		}
	}
	t.followTests(missed, everyMiss)
	return missed
}

// followTests gives the spawn that writes a test's XML the causes of the test. Its own differences,
// the test's log and run time, are effects.
func (t *tracer) followTests(missed []causeSet, everyMiss causeSet) {
	tests := map[fingerprint.Ref]causeSet{}
	for i := range t.actions {
		if a := &t.actions[i]; missed[i] != nil && t.isTest(a) {
			tests[a.Label] = t.causes.union(tests[a.Label], missed[i])
		}
	}
	for i := range t.actions {
		a := &t.actions[i]
		if !a.Is(fingerprint.WritesTestXML) || a.Is(fingerprint.Hit) {
			continue
		}
		switch {
		case tests[a.Label] != nil:
			missed[i] = tests[a.Label]
		case everyMiss != nil:
			missed[i] = everyMiss
		default:
			missed[i] = t.causes.add(finding{reason: testXMLRewritten, subject: "test.xml"})
		}
	}
}

// changesOf returns the roots of everything that sets an action's key apart from its earlier one.
func (t *tracer) changesOf(i int) causeSet {
	if !t.traced[i] {
		t.traced[i] = true // first, so that a cycle ends
		t.changes[i] = t.blameRelease(t.compare(&t.actions[i], t.matches[i]), &t.actions[i], t.matches[i])
	}
	return t.changes[i]
}

func (t *tracer) releaseChanged() bool {
	return t.now.known && t.before.known && t.now.Release != t.before.Release
}

// blameRelease puts down to another release of Bazel the changes that no edit, option or host explains.
func (t *tracer) blameRelease(changes causeSet, action, old *fingerprint.Action) (blamed causeSet) {
	if old == nil || !t.releaseChanged() && !old.Is(fingerprint.FromOtherRelease) {
		return changes
	}
	release := finding{reason: bazelChanged, subject: "Bazel's version"}
	if t.releaseChanged() {
		release.old, release.new = t.before.Release, t.now.Release
	}
	if changes == nil && action.Key != old.Key { // Bazel 6 logs no key for a miss
		return t.causes.add(release)
	}
	for _, id := range changes {
		f, cause := t.causes.findings[id], causeSet{id}
		byRelease := f.reason == dependenciesChanged || f.reason == gpuKeyChanged || f == otherProgram()
		switch f.reason.kind() {
		case Env:
			from, _ := t.now.originOf(f.subject, f.new, f.reason == testVariableChanged)
			byRelease = from == fromRule
		case Args:
			byRelease = f.reason != ruleEdited && len(t.buildOptions) == 0
		case Source:
			byRelease = byRelease || strings.HasPrefix(f.subject, "bazel-out/")
		case Toolchain, Unknown:
			byRelease = true
		}
		if byRelease {
			cause = t.causes.add(release)
		}
		blamed = t.causes.union(blamed, cause)
	}
	return blamed
}

// sourceChangesOf returns the edits that would have made an action run even if it could be cached.
func (t *tracer) sourceChangesOf(i int) (sources causeSet) {
	for _, id := range t.changesOf(i) {
		if t.causes.kind(id) == Source || t.causes.findings[id].reason == ruleEdited {
			sources = append(sources, id)
		}
	}
	return sources
}

func (t *tracer) compare(action, old *fingerprint.Action) causeSet {
	if old == nil {
		return t.unmatched(action)
	}
	bothKeyed := action.Is(fingerprint.Keyed) && old.Is(fingerprint.Keyed)
	if bothKeyed && action.Key == old.Key {
		return nil
	}
	if action.Output != old.Output {
		before, _ := splitOutput(t.build.Text(old.Output))
		after, _ := splitOutput(t.build.Text(action.Output))
		return t.judgeConfiguration(finding{reason: otherConfiguration, subject: "configuration", old: before, new: after}, action, old)
	}
	inputs := t.inputs.changesOf(action.Inputs, old.Inputs)
	changes := t.causes.union(t.comparePairs(action, old), t.compareArgs(action, old, inputs != nil))
	changes = t.causes.union(changes, t.blameEdits(inputs, action, old))
	if changes == nil && action.Timeout != old.Timeout {
		changes = t.unlessEdited(finding{reason: timeoutChanged, subject: "timeout"}, action, old)
	}
	if changes == nil {
		changes = t.inputs.compareInFull(action, old)
	}
	if changes == nil && bothKeyed {
		changes = t.unlessEdited(finding{reason: keyChanged, subject: "action keys"}, action, old)
	}
	// A generated file of unknown origin most likely changed for the reason that is known, and a
	// change that may be outside the key is to blame only if nothing else is. Another gpushard writes
	// the GPUs' class and settings in its own way.
	upgraded := slices.ContainsFunc(changes, func(id causeID) bool { return t.causes.findings[id].reason == gpuSoftwareChanged })
	isDoubtful := func(id causeID) bool {
		f := t.causes.findings[id]
		return t.causes.kind(id) == Unknown || f.maybeUnkeyed || upgraded && f.reason == gpuKeyChanged
	}
	if slices.ContainsFunc(changes, isDoubtful) {
		if known := slices.DeleteFunc(slices.Clone(changes), isDoubtful); len(known) > 0 {
			return known
		}
		if old.Is(fingerprint.Uncacheable) {
			return nil // it would have missed under the same key too
		}
	}
	return changes
}

// judgeConfiguration lets an edit explain a transition, which only changes the end of the configuration's name.
func (t *tracer) judgeConfiguration(f finding, action, old *fingerprint.Action) causeSet {
	before, _, _ := strings.Cut(f.old, "-ST-")
	if after, _, _ := strings.Cut(f.new, "-ST-"); before == after {
		return t.unlessEdited(f, action, old)
	}
	return t.causes.add(f)
}

func (t *tracer) unmatched(action *fingerprint.Action) causeSet {
	switch {
	case t.old == nil && t.now.LostBlobs:
		return t.causes.add(finding{reason: blobsLost, subject: lostSubject})
	case t.old == nil:
		return t.causes.add(finding{reason: firstBuild, subject: "actions with no earlier build"})
	case t.old.Damage != "":
		return t.causes.add(finding{reason: earlierLogCut, subject: "truncated earlier log"})
	case len(t.oldActions) == 0:
		return t.causes.add(finding{reason: earlierLogEmpty, subject: "empty earlier log"})
	}
	return t.causes.add(finding{reason: newAction, subject: t.name(action)})
}

// changesOfOutputs returns why an action's outputs differ from the earlier build's.
func (t *tracer) changesOfOutputs(producer int, path string) causeSet {
	if changes := t.changesOf(producer); changes != nil {
		return changes
	}
	cause := t.causes.add(finding{reason: unstableOutput, subject: t.name(&t.actions[producer]), about: path})
	t.unstable[producer] = cause
	return cause
}

func (t *tracer) name(action *fingerprint.Action) string {
	return t.build.Text(cmp.Or(action.Label, action.Output, action.Mnemonic))
}

func (t *tracer) uncacheable(action *fingerprint.Action) causeSet {
	return t.causes.add(finding{reason: taggedUncacheable, subject: t.name(action), action: action})
}

func (t *tracer) notRemotelyCacheable(action *fingerprint.Action) causeSet {
	return t.causes.add(finding{reason: taggedNoRemote, subject: t.name(action)})
}
