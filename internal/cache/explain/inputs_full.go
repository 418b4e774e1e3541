package explain

import (
	"cmp"

	"gpushard/internal/cache/fingerprint"
)

// fullComparisonSteps bounds the work, about a second's, spent on walking whole sets of inputs.
const fullComparisonSteps = 100_000_000

// compareInFull finds what changesOf cannot: a file that both builds have, but only one gives this action.
func (in *inputTracer) compareInFull(action, old *fingerprint.Action) causeSet {
	pair := [2]fingerprint.Ref{action.Inputs, old.Inputs}
	if roots, ok := in.compared[pair]; ok || action.Inputs == old.Inputs || in.contents != nil {
		return roots
	}
	if in.steps > fullComparisonSteps {
		return in.causes.add(finding{reason: tooManyInputs, subject: "inputs"})
	}
	added, removed := in.filesOnlyIn(action.Inputs, old.Inputs), in.filesOnlyIn(old.Inputs, action.Inputs)
	removedPaths := map[fingerprint.Ref]bool{}
	for _, file := range removed {
		name, _, _ := in.build.File(file)
		removedPaths[name] = true
	}
	var roots causeSet
	for _, file := range added {
		if name, _, _ := in.build.File(file); removedPaths[name] {
			roots = in.causes.union(roots, in.rootsOfFile(file, true))
		}
	}
	if roots == nil && len(added)+len(removed) > 0 {
		name, _, _ := in.build.File(cmp.Or(append(added, removed...)...))
		roots = in.causes.add(finding{reason: dependenciesChanged, subject: in.name(action), about: in.build.Text(name)})
	}
	in.compared[pair] = roots
	return roots
}

func (in *inputTracer) filesOnlyIn(set, other fingerprint.Ref) (files []fingerprint.Ref) {
	if in.visits == nil {
		in.visits = make([]uint32, in.build.Len())
	}
	in.visit++
	// The other set goes first, and what it has visited is not visited again.
	for _, root := range []fingerprint.Ref{other, set} {
		for pending := []fingerprint.Ref{root}; len(pending) > 0; in.steps++ {
			ref := pending[len(pending)-1]
			if pending = pending[:len(pending)-1]; in.visits[ref] == in.visit {
				continue
			}
			in.visits[ref] = in.visit
			if _, _, isFile := in.build.File(ref); isFile && root == set {
				files = append(files, ref)
			}
			for member := range in.build.Members(ref) {
				pending = append(pending, member)
			}
		}
	}
	return files
}
