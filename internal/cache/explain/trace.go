package explain

import (
	"cmp"
	"path"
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
	// before and after are scratch space.
	before, after []fingerprint.Ref
}

// traceMisses returns the causes of each action, which are none for a hit.
func (t *tracer) traceMisses(anyHit bool, ask AskCache) []causeSet {
	t.changes, t.traced, t.unstable = make([]causeSet, len(t.actions)), make([]bool, len(t.actions)), map[int]causeSet{}
	t.inputs.prepare(t)
	everyMiss := t.causeOfEveryMiss(anyHit)
	missed := make([]causeSet, len(t.actions))
	var unchanged []int
	for i := range t.actions {
		action := &t.actions[i]
		switch {
		case action.Is(fingerprint.Hit | fingerprint.WritesTestXML):
		case action.Is(fingerprint.Uncacheable):
			missed[i] = t.uncacheable(action)
		case action.Is(fingerprint.NotRemotelyCacheable) && t.usesOnlyRemoteCache():
			missed[i] = t.notRemotelyCacheable(action)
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
		if a := &t.actions[i]; missed[i] != nil && string(t.build.Bytes(a.Mnemonic)) == "TestRunner" {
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
		t.changes[i] = t.compare(&t.actions[i], t.matches[i])
	}
	return t.changes[i]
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
		return t.causes.add(finding{reason: otherConfiguration, subject: "configuration", old: before, new: after})
	}
	inputs := t.inputs.changesOf(action.Inputs, old.Inputs)
	changes := t.causes.union(t.comparePairs(action, old), t.compareArgs(action, old, inputs != nil))
	if wasEdited(action, old) {
		inputs = t.blameBuildFile(action, inputs)
	}
	changes = t.causes.union(changes, inputs)
	if changes == nil && action.Timeout != old.Timeout {
		changes = t.causes.add(finding{reason: timeoutChanged, subject: "timeout"})
	}
	if changes == nil {
		changes = t.inputs.compareInFull(action, old)
	}
	if changes == nil && bothKeyed {
		changes = t.causes.add(finding{reason: keyChanged, subject: "action keys"})
	}
	// A generated file of unknown origin most likely changed for the reason that is known.
	isUnknown := func(id causeID) bool { return t.causes.kind(id) == Unknown }
	if slices.ContainsFunc(changes, isUnknown) {
		if known := slices.DeleteFunc(slices.Clone(changes), isUnknown); len(known) > 0 {
			return known
		}
	}
	return changes
}

func wasEdited(action, old *fingerprint.Action) bool {
	return action.BuildFile != old.BuildFile && action.BuildFile != 0 && old.BuildFile != 0
}

// blameBuildFile puts the files that Bazel itself wrote for an action's package down to its edited BUILD file.
func (t *tracer) blameBuildFile(action *fingerprint.Action, inputs causeSet) (blamed causeSet) {
	dir, _ := fingerprint.PackageOf(t.build.Text(action.Label))
	for _, id := range inputs {
		f, cause := t.causes.findings[id], causeSet{id}
		if _, below := splitOutput(f.subject); f.reason == generatedChanged && strings.HasPrefix(below, path.Join("bin", dir)+"/") {
			cause = t.causes.add(finding{reason: sourceChanged, subject: path.Join(dir, "BUILD"), about: "changed, and so did " + f.subject})
		}
		blamed = t.causes.union(blamed, cause)
	}
	return blamed
}

func (t *tracer) unmatched(action *fingerprint.Action) causeSet {
	switch {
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
	return t.causes.add(finding{reason: taggedUncacheable, subject: t.name(action)})
}

func (t *tracer) notRemotelyCacheable(action *fingerprint.Action) causeSet {
	return t.causes.add(finding{reason: taggedNoRemote, subject: t.name(action)})
}
