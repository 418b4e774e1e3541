package explain

import (
	"path"
	"strings"

	"gpushard/internal/cache/fingerprint"
)

const inOldBuild, inNewBuild, inBothBuilds = 1, 2, 3

// inputTracer finds the roots of changed inputs. A file that only one build has is a change for
// every action that reads it, so a set of inputs has the same roots wherever it is used.
type inputTracer struct {
	*tracer
	// The slices are indexed by Ref.
	inOld, inNew []bool
	// oldPaths and newPaths mark the paths of each build's files.
	oldPaths, newPaths []bool
	// roots holds 1 more than the place in rootSets, or 0 for a Ref not yet seen.
	roots    []uint32
	rootSets []causeSet
	// producers maps a path to the action that made it.
	producers map[fingerprint.Ref]int32
	// originals maps content that only this build has to the source or output that has it. Links
	// and runfiles have no producer in the log, and are followed this way.
	originals map[uint64]fingerprint.Ref
	// contents says which builds have some content. It is nil unless their logs name runfiles differently.
	contents map[uint64]uint8

	// notedContents has, by path, the contents that the earlier build has notes on, the latest first.
	notedContents map[fingerprint.Ref][]uint64
	// status gathers the keys that changed in the status files.
	status fieldChange

	visits   []uint32
	visit    uint32
	steps    int
	compared map[[2]fingerprint.Ref]causeSet
}

func (in *inputTracer) prepare(t *tracer) {
	in.tracer = t
	if t.old == nil {
		return
	}
	size := t.build.Len()
	in.inOld, in.inNew = t.build.Reachable(t.oldActions), t.build.Reachable(t.actions)
	in.oldPaths, in.newPaths = make([]bool, size), make([]bool, size)
	in.roots, in.rootSets = make([]uint32, size), []causeSet{nil}
	in.producers, in.originals = make(map[fingerprint.Ref]int32, len(t.actions)), map[uint64]fingerprint.Ref{}
	in.compared = map[[2]fingerprint.Ref]causeSet{}
	in.notedContents, in.status = map[fingerprint.Ref][]uint64{}, fieldChange{old: fingerprint.Fields{}, now: fingerprint.Fields{}}
	if t.old.Nested != t.build.Nested {
		in.contents = map[uint64]uint8{}
	}
	for i := range t.actions {
		t.words = t.build.Leaves(t.words[:0], t.actions[i].Outputs)
		for _, output := range t.words {
			name, _, _ := t.build.File(output)
			in.producers[name] = int32(i)
		}
	}
	for ref := range fingerprint.Ref(size) {
		if name, content, ok := t.build.File(ref); ok {
			in.noteFile(ref, name, content)
		}
	}
}

func (in *inputTracer) noteFile(file, name fingerprint.Ref, content uint64) {
	in.oldPaths[name] = in.oldPaths[name] || in.inOld[file]
	in.newPaths[name] = in.newPaths[name] || in.inNew[file]
	if in.inOld[file] && in.old.Contents[content] != nil {
		in.notedContents[name] = append(in.notedContents[name], content)
	}
	if in.contents != nil && in.inOld[file] {
		in.contents[content] |= inOldBuild
	}
	if in.contents != nil && in.inNew[file] {
		in.contents[content] |= inNewBuild
	}
	if in.inNew[file] && !in.inOld[file] && content != 0 && in.originals[content] == 0 {
		if _, produced := in.producers[name]; produced || !mayBeLink(in.build.Text(name)) {
			in.originals[content] = file
		}
	}
}

func mayBeLink(path string) bool {
	// Up to Bazel 7, an external runfile has a second link that shows where it is from.
	return strings.HasPrefix(path, "bazel-out/") ||
		strings.HasPrefix(path, fingerprint.RunfilesPrefix) && !strings.Contains(path, "/external/")
}

// changesOf returns the roots of the files that changed, appeared or vanished between two sets.
func (in *inputTracer) changesOf(inputs, oldInputs fingerprint.Ref) causeSet {
	if inputs == oldInputs {
		return nil
	}
	return in.causes.union(in.rootsOf(inputs), in.rootsOf(oldInputs))
}

func (in *inputTracer) rootsOf(ref fingerprint.Ref) causeSet {
	if ref == 0 || in.inOld[ref] && in.inNew[ref] {
		return nil
	}
	if place := in.roots[ref]; place != 0 {
		return in.rootSets[place-1]
	}
	if in.depth == maxDepth {
		return in.causes.add(finding{reason: tooManyInputs, subject: "inputs"})
	}
	in.depth++
	in.roots[ref] = 1 // nothing, so that a cycle ends
	var roots causeSet
	if name, _, ok := in.build.File(ref); ok && (in.inNew[ref] || !in.newPaths[name]) {
		roots = in.rootsOfFile(ref, in.inNew[ref])
	}
	for member := range in.build.Members(ref) {
		roots = in.causes.union(roots, in.rootsOf(member))
	}
	if roots != nil {
		in.rootSets = append(in.rootSets, roots)
		in.roots[ref] = uint32(len(in.rootSets))
	}
	in.depth--
	return roots
}

// rootsOfFile explains an input that is new or changed or, if not present, is no longer an input.
func (in *inputTracer) rootsOfFile(file fingerprint.Ref, present bool) causeSet {
	name, content, _ := in.build.File(file)
	text := in.build.Text(name)
	if inBoth := in.oldPaths[name] && in.newPaths[name]; in.contents != nil && !inBoth &&
		(content == 0 || in.contents[content] == inBothBuilds || !present && mayBeLink(text)) {
		return nil // the other log knows the file by another name
	}
	how := "changed"
	if !present {
		how = "is no longer an input"
	} else if !in.oldPaths[name] {
		how = "is a new input"
	}
	if isStatusFile(text) {
		return in.judgeStatus(name, content, present)
	}
	if base := path.Base(text); base == keyedFile || base == rulesFile {
		return in.causes.add(judgeKeyed(in.changeIn(name, content)))
	}
	if strings.HasSuffix(text, wrapperFile) {
		return in.causes.add(otherProgram())
	}
	if strings.HasSuffix(text, pinFile) && how != "changed" {
		return in.causes.add(otherWrapper())
	}
	if producer, ok := in.producers[name]; ok && present && (in.oldPaths[name] || in.matches[producer] == nil) {
		return in.changesOfOutputs(int(producer), text)
	}
	if original := in.originals[content]; present && mayBeLink(text) && in.mayLinkTo(file, original) {
		return in.rootsOf(original)
	}
	f := classifyFile(text, how)
	if f.reason == toolChanged && in.now.newlyPinsRepositoryVariable(in.before) {
		f.reason, f.about = toolUpgraded, "this build has pinned a variable with --repo_env"
	}
	return in.causes.add(f)
}

// mayLinkTo rules out an output that was logged after the file, which is a copy of it and not its origin.
func (in *inputTracer) mayLinkTo(file, original fingerprint.Ref) bool {
	if original == 0 || original == file {
		return false
	}
	name, _, _ := in.build.File(original)
	_, produced := in.producers[name]
	return !produced || original < file
}

// classifyFile judges a file that no logged action made.
func classifyFile(name, how string) finding {
	if link, ok := strings.CutPrefix(name, fingerprint.RunfilesPrefix); ok {
		repository, rest, _ := strings.Cut(link, "/")
		switch {
		case rest == "":
			name = "bazel-out/" + link
		case strings.ContainsAny(repository, "+~"):
			name = "external/" + link
		default:
			name = rest
		}
	}
	switch {
	case strings.HasPrefix(name, "external/") || strings.HasPrefix(name, "../") || strings.HasPrefix(name, "/"):
		return finding{reason: toolChanged, subject: name, about: how}
	case !strings.HasPrefix(name, "bazel-out/"):
		return finding{reason: sourceChanged, subject: name, about: how}
	case strings.HasSuffix(name, ".params"):
		return finding{reason: paramFileChanged, subject: name}
	case how != "changed":
		return finding{reason: sourceChanged, subject: name, about: how}
	}
	return finding{reason: generatedChanged, subject: name}
}
