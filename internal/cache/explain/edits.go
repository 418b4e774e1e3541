package explain

import (
	"maps"
	"path"
	"slices"
	"strings"

	"gpushard/internal/cache/fingerprint"
)

// edits are the differences between two states of a workspace's BUILD and .bzl files.
type edits struct {
	files map[string]*fingerprint.RuleFile
	// edited is sorted.
	edited []string
	// toolchains and repositories have the edited files that define those, and so reach every package.
	toolchains, repositories []string
	byPackage                map[string][]string
}

// editsBetween returns nil if nothing was edited, or if that is not known.
func (t *tracer) editsBetween(action, old *fingerprint.Action) *edits {
	if action.Rules == old.Rules || action.Rules == 0 || old.Rules == 0 {
		return nil
	}
	if e, ok := t.edits[old.Rules]; ok {
		return e
	}
	e := &edits{files: t.build.RuleFiles(action.Rules), byPackage: map[string][]string{}}
	before := t.build.RuleFiles(old.Rules)
	var toolchains, repositories []string
	for _, name := range slices.Sorted(maps.Keys(e.files)) {
		if before[name] == nil || before[name].Sum != e.files[name].Sum {
			e.edited = append(e.edited, name)
		}
		if e.files[name].HasToolchain {
			toolchains = append(toolchains, name)
		} else if fingerprint.DeclaresRepositories(name) {
			repositories = append(repositories, name)
		}
	}
	e.toolchains, e.repositories = e.reachedFrom(toolchains...), e.reachedFrom(repositories...)
	t.edits[old.Rules] = e
	return e
}

// reachedFrom returns the edited files among these and those that they load at any depth.
func (e *edits) reachedFrom(pending ...string) (edited []string) {
	for seen := map[string]bool{}; len(pending) > 0; pending = pending[1:] {
		name := pending[0]
		if file := e.files[name]; file != nil && !seen[name] {
			seen[name], pending = true, append(pending, file.Loads...)
			if _, found := slices.BinarySearch(e.edited, name); found && len(edited) < maxCarried {
				edited = append(edited, name)
			}
		}
	}
	return edited
}

// around returns the edited files that define the package in or above a folder.
func (e *edits) around(dir string) []string {
	edited, ok := e.byPackage[dir]
	if !ok {
		builds := []string{path.Join(dir, "BUILD.bazel"), path.Join(dir, "BUILD")}
		if parent := path.Dir(dir); e.files[builds[0]] == nil && e.files[builds[1]] == nil && parent != dir {
			edited = e.around(parent)
		} else {
			edited = e.reachedFrom(builds...)
		}
		e.byPackage[dir] = edited
	}
	return edited
}

// behind returns the edited files that define a target.
func (e *edits) behind(label string) []string {
	if dir, local := fingerprint.PackageOf(label); local {
		return e.around(dir)
	}
	return e.repositories
}

func buildFileWasEdited(action, old *fingerprint.Action) bool {
	return action.BuildFile != old.BuildFile && action.BuildFile != 0 && old.BuildFile != 0
}

// differingOptions returns the flags that differ between the builds and can change this action.
func (t *tracer) differingOptions(action *fingerprint.Action) []string {
	if t.isTest(action) {
		return t.testOptions
	}
	return t.buildOptions
}

// optionsDiffer reports whether those flags may have changed an action. One that last ran before the
// earlier build may well have had this build's options, as when a developer switches between two configs.
func (t *tracer) optionsDiffer(action, old *fingerprint.Action) bool {
	if len(t.differingOptions(action)) == 0 {
		return false
	}
	if int(old.Age) >= len(t.old.OptionSums) {
		return true
	}
	before, now := t.old.OptionSums[old.Age], t.build.OptionSums[0]
	return before[0] != now[0] || t.isTest(action) && before[1] != now[1]
}

// unlessEdited puts a change in an action down to the edit of a file that defines it. An option
// that differs is the likelier cause, so an edit never excuses that.
func (t *tracer) unlessEdited(f finding, action, old *fingerprint.Action) causeSet {
	if f.action, f.sameOptions = action, !t.optionsDiffer(action, old); !f.sameOptions {
		return t.causes.add(f)
	}
	isCommand := f.reason == flagChanged || f.reason == commandChanged
	var edited []string
	e := t.editsBetween(action, old)
	if e != nil {
		if edited = e.behind(t.build.Text(action.Label)); edited == nil {
			edited = e.toolchains
		}
	}
	switch {
	case isCommand && buildFileWasEdited(action, old) && len(edited) <= 1:
		f.reason = ruleEdited
	case edited != nil:
		return t.blameFiles(edited, finding{about: "was edited, which changed " + f.what(), old: f.old, new: f.new})
	case isCommand && e != nil && len(e.edited) > 0 && t.now.known && t.before.known:
		f.reason, f.about = perhapsEdited, e.edited[0]
	}
	return t.causes.add(f)
}

// what names the part of an action that a finding is about.
func (f finding) what() string {
	switch {
	case f.reason.kind() == Env:
		return "the variable " + f.subject
	case f.reason.kind() == Platform:
		return "the property " + f.subject
	case f.reason == otherConfiguration || f.reason == timeoutChanged || f.reason == keyChanged:
		return "the " + f.subject
	}
	return "a command"
}

func (t *tracer) blameFiles(edited []string, f finding) (blamed causeSet) {
	for _, f.subject = range edited {
		f.reason = sourceChanged
		blamed = t.causes.union(blamed, t.causes.add(f))
	}
	return blamed
}

// blameEdits puts the inputs that Bazel itself wrote or fetched down to the edits that changed them.
func (t *tracer) blameEdits(inputs causeSet, action, old *fingerprint.Action) (blamed causeSet) {
	e := t.editsBetween(action, old)
	if e == nil && !buildFileWasEdited(action, old) {
		return inputs
	}
	for _, id := range inputs {
		f, cause := t.causes.findings[id], causeSet{id}
		if f.reason == toolChanged && e != nil && e.repositories != nil {
			cause = t.causes.add(finding{reason: toolUpgraded, subject: f.subject, about: e.repositories[0] + " was edited"})
		} else if f.reason == generatedChanged || f.reason == paramFileChanged && !t.optionsDiffer(action, old) {
			if edited := t.writersOf(f.subject, e, action); edited != nil {
				cause = t.blameFiles(edited, finding{about: "was edited, which changed " + f.subject})
			}
		}
		blamed = t.causes.union(blamed, cause)
	}
	return blamed
}

// writersOf returns the edited files that define the package of a file in bazel-out. With no edits
// on record, all that is known is that the reader's own BUILD file changed.
func (t *tracer) writersOf(written string, e *edits, reader *fingerprint.Action) []string {
	_, below := splitOutput(written)
	_, inPackage, _ := strings.Cut(below, "/")
	switch dir, _ := fingerprint.PackageOf(t.build.Text(reader.Label)); {
	case e == nil && strings.HasPrefix(below, path.Join("bin", dir)+"/"):
		return []string{path.Join(dir, "BUILD")}
	case e == nil:
		return nil
	case strings.HasPrefix(inPackage, "external/"):
		return e.repositories
	}
	return e.around(path.Dir(inPackage))
}
