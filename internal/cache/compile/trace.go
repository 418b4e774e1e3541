package compile

import (
	"slices"
	"strings"
)

// finding is one root of misses. Those with one reason and subject are one cause.
type finding struct {
	reason            reason
	subject, old, new string
	// now and before are the setups of the first object that had it.
	now, before *setup
}

// tracer compares a build's objects with those of an earlier one.
type tracer struct {
	*build
	// earlier has the earlier build's objects by output, and is nil if there was none.
	earlier  map[string][]*object
	findings []finding
	ids      map[findingKey]int

	// now and before are the setups of the object at hand.
	now, before *setup
	// pathOf gives each file the index of the first with its path, and oldFile is scratch space by that index.
	pathOf  []int
	oldFile []visit
	visits  int
	// changed spares judging one header again for each object that reads it.
	changed map[[3]int]int
}

type findingKey struct {
	reason  reason
	subject string
}

type visit struct{ number, file int }

// newTracer takes the earlier objects in the build's own indices.
func newTracer(b *build, earlier []object) *tracer {
	t := &tracer{build: b, ids: map[findingKey]int{}, changed: map[[3]int]int{}, oldFile: make([]visit, len(b.Files.All))}
	if earlier != nil {
		t.earlier = map[string][]*object{}
	}
	for i, o := range earlier {
		t.earlier[o.Output] = append(t.earlier[o.Output], &earlier[i])
	}
	var paths numbered[string]
	for _, f := range b.Files.All {
		t.pathOf = append(t.pathOf, paths.add(f.Path))
	}
	return t
}

func (t *tracer) find(why reason, subject, old, now string) int {
	subject = shown(subject, t.now.Folder)
	id, known := t.ids[findingKey{why, subject}]
	if !known {
		id = len(t.findings)
		t.ids[findingKey{why, subject}] = id
		t.findings = append(t.findings, finding{why, subject, shown(old, t.now.Folder), shown(now, t.now.Folder), t.now, t.before})
	}
	return id
}

// match returns the same object in the earlier build, or nil. A build folder may have been renamed,
// so failing one of its name the latest will do.
func (t *tracer) match(o *object) (old *object) {
	t.now, t.before = &t.Setups.All[o.Setup], nil
	for _, candidate := range t.earlier[o.Output] {
		if before := &t.Setups.All[candidate.Setup]; old == nil || before.Folder == t.now.Folder {
			old, t.before = candidate, before
		}
	}
	return old
}

// differences returns what is known to keep an object from hitting the earlier build's entry.
func (t *tracer) differences(o *object) []int {
	old := t.match(o)
	switch {
	case t.now.Launcher.Name == "":
		return []int{t.find(noLauncher, t.now.Folder, "", "")}
	case wasRefused(o.Result):
		return []int{t.refusal(o)}
	case t.earlier == nil:
		return []int{t.find(firstBuild, "first build", "", "")}
	case old == nil:
		return []int{t.find(newObject, t.sourceOf(o), "", "")}
	case t.before.Launcher.Name == "":
		return []int{t.find(launcherAdopted, t.now.Launcher.Name, "", "")}
	case wasRefused(old.Result):
		return []int{t.find(nowCacheable, "flags", "", "")}
	}
	tools := t.compareTools()
	args := t.compareArgs(o, old)
	found := slices.Concat(tools, args, t.compareInputs(o, old, len(tools) > 0, len(args) > 0), t.compareFolders(o), t.compareSettings())
	if len(found) == 0 {
		found = t.readsTheClock(o)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func (t *tracer) sourceOf(o *object) string {
	for index := range o.Inputs.all() {
		return t.Files.All[index].Path
	}
	return o.Output
}

func (t *tracer) compareTools() (found []int) {
	now, before := t.now.Compiler, t.before.Compiler
	switch {
	case now.Hash != before.Hash:
		found = append(found, t.find(compilerChanged, now.Path, before.Path+" "+before.Version, now.Path+" "+now.Version))
	case now.Modified != before.Modified && t.now.Launcher.CompilerCheck == "mtime":
		found = append(found, t.find(compilerReinstalled, now.Path, "", ""))
	}
	release := func(l launcher) string {
		return l.Name + " " + l.Version[:max(strings.LastIndexByte(l.Version, '.'), 0)]
	}
	if now, before := t.now.Launcher, t.before.Launcher; release(now) != release(before) {
		found = append(found, t.find(launcherChanged, now.Name, before.Name+" "+before.Version, now.Name+" "+now.Version))
	}
	return found
}

func (t *tracer) compareSettings() (found []int) {
	now, before := t.now.Launcher, t.before.Launcher
	if now.Name != before.Name {
		return nil
	}
	differ := func(why reason, name, old, now string) {
		if old != now {
			found = append(found, t.find(why, name, old, now))
		}
	}
	if now.CompilerCheck == "content" {
		differ(settingAdopted, "compiler_check", before.CompilerCheck, now.CompilerCheck)
	} else {
		differ(settingChanged, "compiler_check", before.CompilerCheck, now.CompilerCheck)
	}
	differ(settingChanged, "namespace", before.Namespace, now.Namespace)
	differ(localeChanged, "locale", before.Locale, now.Locale)
	if now.RelativePaths && !before.RelativePaths || now.AnyFolder && !before.AnyFolder {
		differ(settingAdopted, anyPathSetting, "off", "on")
	} else if now.RelativePaths != before.RelativePaths || now.AnyFolder != before.AnyFolder {
		differ(settingChanged, anyPathSetting, "on", "off")
	}
	return found
}

// compareInputs finds the files that changed. A new compiler explains its own headers, and new
// flags explain a new list of them.
func (t *tracer) compareInputs(o, old *object, newTools, newArgs bool) (found []int) {
	moved := t.now.Source != t.before.Source || t.now.Build != t.before.Build
	if !moved && slices.Equal(o.Inputs, old.Inputs) {
		return nil
	}
	t.visits++
	for index := range old.Inputs.all() {
		t.oldFile[t.pathOf[index]] = visit{t.visits, index}
	}
	added := ""
	for index := range o.Inputs.all() {
		now, before := &t.Files.All[index], t.oldFile[t.pathOf[index]]
		switch {
		case before.number != t.visits:
			added = now.Path
		case now.Hash == t.Files.All[before.file].Hash || newTools && !isOurs(now.Path):
		case now.differsOnlyInComments(&t.Files.All[before.file]):
		default:
			key := [3]int{index, before.file, o.Setup}
			if _, known := t.changed[key]; !known {
				t.changed[key] = t.judgeFile(now, &t.Files.All[before.file])
			}
			found = append(found, t.changed[key])
		}
	}
	if len(found) == 0 && added != "" && !newTools && !newArgs {
		found = append(found, t.find(headerAdded, added, "", ""))
	}
	return found
}

func (t *tracer) judgeFile(now, before *file) int {
	sameButForStamps := now.Steady != 0 && now.Steady == before.Steady
	switch {
	case sameButForStamps && now.Stamps != before.Stamps:
		return t.find(stampedFile, now.Path, before.ShownStamps, now.ShownStamps)
	case sameButForStamps:
		return t.find(pathInFile, now.Path, t.before.Source, t.now.Source)
	case !isOurs(now.Path):
		return t.find(systemHeaderChanged, now.Path, "", "")
	case strings.HasPrefix(now.Path, buildMarker) && t.now.Build != t.now.Source:
		return t.find(generatedChanged, now.Path, "", "")
	}
	return t.find(edited, now.Path, "", "")
}

func (t *tracer) readsTheClock(o *object) (found []int) {
	for index := range o.Inputs.all() {
		if f := t.Files.All[index]; f.Clock != "" && (f.Clock != "__DATE__" || t.now.Day != t.before.Day) {
			found = append(found, t.find(clockMacro, f.Path, "", f.Clock))
		}
	}
	return found
}

// whyAbsent says why the cache lacked an object in which nothing differs. Call it after match.
func (t *tracer) whyAbsent() int {
	now, before := t.now.Launcher, t.before.Launcher
	switch {
	case now.Failed:
		return t.find(cacheFailed, now.Remote, "", "")
	case now.Remote == "" && (now.Full || before.Full):
		return t.find(capTooSmall, "max_size", "", "")
	case now.Remote != "" && before.Remote == "":
		return t.find(cacheAdopted, now.Remote, "", "")
	case now.Remote != before.Remote:
		return t.find(otherCache, now.address(), before.address(), now.address())
	case now.Remote == "" && now.Local != before.Local:
		return t.find(otherCache, now.Local, before.Local, now.Local)
	case before.ReadOnly:
		return t.find(uploadsOff, now.address(), "", "")
	case before.Failed:
		return t.find(uploadsFailed, now.address(), "", "")
	}
	return t.find(evicted, now.address(), "", "")
}

func (l launcher) address() string {
	if l.Remote != "" {
		return l.Remote
	}
	return l.Local
}
