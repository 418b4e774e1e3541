package doctor

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/cache/doctor/workflow"
	"gpushard/internal/format/bazelrc"
)

// use is one way in which Bazel is run: a requested command, or one of a job's.
type use struct {
	bazelrc.Invocation
	// name is how messages refer to it.
	name string
	// job and call are empty for a requested command.
	job  *workflow.Job
	call workflow.Call
	// complete is set when a flag that is absent is a fault. It is not when some flags are unknown,
	// nor for a bare command that nobody asked about in a project whose jobs say how it is built.
	complete bool
}

func (u use) runsTests() bool { return u.Line.Command == "test" || u.Line.Command == "coverage" }

// place is where a job runs Bazel, and is empty for a requested command.
func (u use) place() bazelrc.Option { return bazelrc.Option{File: u.call.File, Line: u.call.Line} }

func (e *examination) collectUses() error {
	for i := range e.jobs {
		for _, call := range e.jobs[i].Calls {
			e.addCall(&e.jobs[i], call)
		}
	}
	requested, err := e.requested(e.Explicit() || len(e.uses) == 0)
	e.uses = append(requested, e.uses...)
	return err
}

func (e *examination) reader(dir string) bazelrc.Reader {
	overlay := map[string]string{}
	maps.Copy(overlay, e.overlay)
	return bazelrc.Reader{Dir: dir, Env: e.Env, Workspace: e.workspace, Version: e.version, Overlay: overlay}
}

func (e *examination) requested(complete bool) ([]use, error) {
	var line bazelrc.CommandLine
	for _, path := range e.Bazelrcs {
		// A path is taken from the current folder, as in Bazel, or else from the workspace.
		if absolute, err := filepath.Abs(path); err == nil && exists(absolute) {
			path = absolute
		}
		line.Startup = append(line.Startup, "--bazelrc="+path)
	}
	for _, config := range e.Configs {
		line.Flags = append(line.Flags, "--config="+config)
	}
	commands := []string{"build", "test"}
	if e.Command != "" {
		commands = []string{e.Command}
	}
	var uses []use
	var undefined error
	for _, line.Command = range commands {
		invocation, err := e.reader(e.workspace).Load(line)
		if err != nil {
			return nil, err
		}
		name := "`" + strings.Join(append([]string{"bazel", line.Command}, line.Flags...), " ") + "`"
		if e.workspace != e.base {
			name += " in " + e.relative(e.workspace)
		}
		u := use{Invocation: invocation, name: name, complete: complete}
		if len(u.Undefined) > 0 {
			if undefined = e.undefinedError(invocation); e.Command == "" || !u.configsAreForOthers() {
				continue
			}
			e.note("%v", undefined)
		}
		uses = append(uses, u)
	}
	if len(uses) == 0 {
		return nil, undefined
	}
	return uses, nil
}

// configsAreForOthers reports whether the configs that this command lacks give another command a
// cache. That is a finding, where any other unknown config is a mistake or comes from a hidden file.
func (u use) configsAreForOthers() bool {
	return slices.ContainsFunc(u.onlyForOthers(), isCache) && !slices.ContainsFunc(u.Undefined, func(config bazelrc.Option) bool {
		return !slices.ContainsFunc(u.Files.Options, func(option bazelrc.Option) bool { return option.Config == config.Value })
	})
}

func (e *examination) undefinedError(invocation bazelrc.Invocation) error {
	config := invocation.Undefined[0]
	hint := "check the name, or name its file with --bazelrc"
	for _, option := range invocation.Files.Options {
		if option.Config == config.Value {
			hint = fmt.Sprintf("%s defines it for %s only", e.where(option), option.Command)
		}
	}
	return fmt.Errorf("%s: no rc file defines config %q for %s; %s", config.Where(), config.Value, invocation.Line.Command, hint)
}

func (e *examination) addCall(job *workflow.Job, call workflow.Call) {
	u := use{job: job, call: call}
	where := e.where(u.place())
	if !exists(call.Dir) {
		e.unchecked(call.Place, job.Name, "Bazel runs in a folder that is not in this checkout")
		return
	}
	switch workspace, ok := bazelrc.FindWorkspace(call.Dir); {
	case workspace == e.workspace || !ok && call.Dir == e.workspace:
	case !ok && len(e.siblings) == 1 && within(call.Dir, e.workspace):
		// Bazel cannot run outside a workspace, so the job reaches the only one unseen, as by docker's --workdir.
		call.Dir = e.workspace
	case !ok:
		e.unchecked(call.Place, job.Name, "the workspace that Bazel runs in is not known")
		return
	default:
		if !slices.Contains(e.siblings, workspace) {
			e.unchecked(call.Place, job.Name, "Bazel runs in another workspace; run 'gpushard cache doctor' in "+e.relative(workspace))
		}
		return
	}
	line := bazelrc.Split(call.Texts())
	u.name = fmt.Sprintf("`bazel %s` in job %s (%s)", line.Command, job.Name, where)
	u.complete = !call.HiddenRC && !slices.ContainsFunc(slices.Concat(line.Flags, line.Targets), workflow.Opaque)

	reader := e.reader(call.Dir)
	reader.MissingImport = func(error) { u.complete = false }
	if !e.Env.Has("GITHUB_ACTIONS") {
		reader.Env = nil // this user's home is not the runner's
	}
	for _, path := range bazelrc.ParseFlags(line.Startup).Values("bazelrc") {
		if !filepath.IsAbs(path) {
			path = filepath.Join(call.Dir, path)
		}
		if !exists(path) {
			reader.Overlay[path], u.complete = "", false
		}
	}
	line.Startup = append(line.Startup, overlayJobLines(reader.Overlay, call.RC)...)
	var err error
	if u.Invocation, err = reader.Load(line); err != nil {
		e.unchecked(call.Place, job.Name, err.Error())
		return
	}
	u.placeFlags()
	if len(u.Undefined) > 0 && workflow.Known(u.Undefined[0].Value) {
		e.note("%s: checked in part: no rc file here defines config %q for %s", where, u.Undefined[0].Value, line.Command)
	} else if !u.complete || len(u.Undefined) > 0 {
		e.note("%s: checked in part: some flags or rc files are not known until the job runs", where)
	}
	u.complete = u.complete && (len(u.Undefined) == 0 || u.configsAreForOthers())
	e.uses = append(e.uses, u)
}

// overlayJobLines turns the rc lines that a job writes into rc files named after their sources,
// each line at its own number, and returns the startup options that read them.
func overlayJobLines(overlay map[string]string, lines []workflow.Word) (startup []string) {
	written := map[string][]string{}
	for _, line := range lines {
		before := written[line.File]
		written[line.File] = append(append(before, make([]string, max(0, line.Line-1-len(before)))...), line.Text)
		startup = appendNew(startup, "--bazelrc="+line.File)
	}
	for file, lines := range written {
		overlay[file] = strings.Join(lines, "\n")
	}
	return startup
}

// placeFlags gives each flag of a job's command line the place where it is written.
func (u use) placeFlags() {
	texts, places := u.call.Texts(), map[bazelrc.Option]workflow.Place{}
	for i, word := range u.call.Args {
		if flags := bazelrc.ParseFlags(texts[i:min(i+2, len(texts))]); len(flags) > 0 && strings.HasPrefix(word.Text, "-") {
			places[flags[0]] = word.Place
		}
	}
	for i, option := range u.Options {
		if place, ok := places[option]; ok {
			u.Options[i].File, u.Options[i].Line = place.File, place.Line
		}
	}
}

// override returns the rc line that would overrule an option from later in the same section.
// Nothing in an rc file overrules a command line.
func override(option bazelrc.Option, flag string) []string {
	if option.Command == "" {
		return nil
	}
	return []string{rcLine(option.Section(), flag)}
}

func rcLine(section, flag string) string { return bazelrc.Quote(section) + " " + bazelrc.Quote(flag) }
