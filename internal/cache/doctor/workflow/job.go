package workflow

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on one job and on all of them, which end recursion and scripts that multiply.
const (
	maxDepth     = 12
	maxWork      = 200_000
	maxTotalWork = 25 * maxWork
)

// jobRun is what one job's steps have done so far.
type jobRun struct {
	*reader
	Job
	// runsShell is false on Windows and macOS, whose shells and platform configs are not ours.
	runsShell bool
	// shell and dir are the defaults for steps.
	shell, dir string
	// checkoutPath is where the job puts the repository, and foreignRoot is set when another is at the top.
	checkoutPath string
	foreignRoot  bool
	// exported holds what steps wrote to $GITHUB_ENV.
	exported    map[string]string
	rc          []Word
	hiddenRC    bool
	depth, work int
	tooDeep     bool
}

func (r *reader) workflow(path string, workflow *yaml.Node) {
	for name, job := range pairs(at(workflow, "jobs")) {
		if disabled(job) {
			continue
		}
		// A reusable workflow of this repository is read as a file of its own.
		if uses := at(job, "uses"); uses != nil && !strings.HasPrefix(uses.Value, "./") {
			called, _, _ := strings.Cut(uses.Value, "@")
			r.gap(Place{path, uses.Line}, name, "the workflow %s is in another repository", called)
		}
		for _, choice := range combinations(at(job, "strategy", "matrix")) {
			if r.spent > maxTotalWork {
				r.gap(Place{path, job.Line}, name, "the workflows are too large to follow")
				break
			}
			s := scope{choice, map[string]string{"github.workspace": r.root}}.
				with("env.", at(workflow, "env")).with("env.", at(job, "env"))
			setting := func(key string) string {
				return s.text(cmp.Or(at(job, "defaults", "run", key), at(workflow, "defaults", "run", key)))
			}
			runner := strings.ToLower(s.text(at(job, "runs-on")))
			run := jobRun{
				reader:    r,
				Job:       Job{Name: name, Fresh: strings.HasPrefix(runner, "ubuntu-") || mountsNothing(at(job, "container"))},
				runsShell: !strings.HasPrefix(runner, "windows") && !strings.HasPrefix(runner, "macos"),
				shell:     setting("shell"),
				dir:       setting("working-directory"),
				exported:  map[string]string{},
			}
			run.Image, run.OnArm = imageOf(job, runner, s), strings.Contains(runner, "arm")
			run.steps(path, at(job, "steps"), s)
			if r.spent += min(run.work, maxWork); run.work > maxWork || run.tooDeep {
				run.note(Place{path, job.Line}, "it is too large to follow to its end")
			}
			r.jobs = append(r.jobs, run.Job)
		}
	}
}

func imageOf(job *yaml.Node, runner string, s scope) string {
	if container := at(job, "container"); container != nil {
		if image := s.text(cmp.Or(at(container, "image"), container)); Known(image) {
			return image
		}
	} else if strings.HasPrefix(runner, "ubuntu-") && Known(runner) {
		return runner
	}
	return ""
}

func mountsNothing(container *yaml.Node) bool {
	options := " " + scalar(at(container, "options"))
	return container != nil && at(container, "volumes") == nil && !strings.Contains(options, " -v") &&
		!strings.Contains(options, " --volume") && !strings.Contains(options, " --mount")
}

func disabled(node *yaml.Node) bool {
	return strings.Trim(scalar(at(node, "if")), "${} ") == "false"
}

// spend counts work against the job's limit, and reports whether it may be done.
func (j *jobRun) spend(work int) bool {
	j.work += work
	j.tooDeep = j.tooDeep || j.depth > maxDepth
	return j.work <= maxWork && j.depth <= maxDepth
}

func (j *jobRun) steps(path string, steps *yaml.Node, outer scope) {
	j.depth++
	defer func() { j.depth-- }()
	for _, step := range items(steps) {
		if disabled(step) || !j.spend(100) {
			continue
		}
		s := outer.with("", nil)
		maps.Copy(s.values, j.exported)
		s = s.with("env.", at(step, "env"))
		if script := at(step, "run"); script != nil {
			j.run(path, step, script, s)
		} else {
			j.action(path, step, s)
		}
	}
}

func (j *jobRun) run(path string, step, script *yaml.Node, s scope) {
	program, _, _ := strings.Cut(cmp.Or(s.text(at(step, "shell")), j.shell, "bash"), " ")
	if !j.runsShell {
		j.note(Place{File: path}, "it runs on Windows or macOS")
		return
	}
	if !isShell(program) {
		j.note(startOf(path, script), "its shell is %s", shown(program))
		return
	}
	sh := shell{jobRun: j, cwd: j.root, vars: map[string][]Word{}, functions: map[string]function{}}
	sh.cwd = sh.absolute(cmp.Or(s.text(at(step, "working-directory")), j.dir))
	start := startOf(path, script)
	sh.vars["GITHUB_WORKSPACE"] = []Word{{j.root, start}}
	for name, value := range s.values {
		if name, ok := strings.CutPrefix(name, "env."); ok {
			sh.vars[name] = []Word{{value, start}}
		}
	}
	sh.source(s.text(script), start)
}

// startOf returns the place of a scalar's first line of text.
func startOf(path string, node *yaml.Node) Place {
	if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		return Place{path, node.Line + 1}
	}
	return Place{path, node.Line}
}

func (j *jobRun) action(path string, step *yaml.Node, s scope) {
	name, _, _ := strings.Cut(scalar(at(step, "uses")), "@")
	input := func(key string) string { return s.text(at(step, "with", key)) }
	switch {
	case name == "actions/checkout":
		foreign := input("repository") != "" && Known(input("repository"))
		if input("path") == "" {
			j.foreignRoot = foreign
		} else if j.checkoutPath == "" {
			if _, err := os.Stat(filepath.Join(j.root, input("path"), ".git")); err != nil && !foreign {
				j.checkoutPath = filepath.Join(j.root, input("path"))
			}
		}
		// A sparse checkout implies a filter.
		if input("fetch-depth") == "0" && input("filter") == "" && input("sparse-checkout") == "" {
			j.Checkouts = append(j.Checkouts, Checkout{Place{path, at(step, "with", "fetch-depth").Line}, "fetch-depth: 0", foreign})
		}
	case name == "bazel-contrib/setup-bazel":
		for _, cache := range []string{"disk-cache", "repository-cache"} {
			if value := input(cache); value != "" && value != "false" {
				j.Fresh = false
				j.addRC("build --"+strings.ReplaceAll(cache, "-", "_")+"="+unknown(cache), Place{path, at(step, "with", cache).Line})
			}
		}
		if lines := at(step, "with", "bazelrc"); lines != nil {
			j.addRC(s.text(lines), startOf(path, lines))
		}
	case strings.HasPrefix(name, "./"):
		if !j.localAction(j.onDisk(filepath.Join(j.root, name)), step, s) {
			j.note(Place{path, step.Line}, "the action %s is not a composite one in this checkout", name)
		}
	case strings.Contains(name, "cache"):
		j.Fresh = false
	default:
		j.noteForeignAction(name, step, Place{path, step.Line})
	}
}

// localAction reports whether the action has steps to follow.
func (j *jobRun) localAction(dir string, step *yaml.Node, s scope) bool {
	for _, name := range []string{"action.yml", "action.yaml"} {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); err != nil {
			continue
		}
		action := j.document(path)
		inner := s.with("inputs.", at(step, "with"))
		for input, spec := range pairs(at(action, "inputs")) {
			if at(step, "with", input) == nil {
				inner.values["inputs."+input] = s.text(at(spec, "default"))
			}
		}
		inner.values["github.action_path"], inner.values["env.GITHUB_ACTION_PATH"] = dir, dir
		j.steps(path, at(action, "runs", "steps"), inner)
		return at(action, "runs", "steps") != nil
	}
	return false
}

// onDisk turns a path in the job into one in the repository that is being read.
func (j *jobRun) onDisk(path string) string {
	if j.checkoutPath != "" && inside(j.checkoutPath, path) {
		return j.root + strings.TrimPrefix(path, j.checkoutPath)
	}
	return path
}

func inside(dir, path string) bool { return strings.HasPrefix(path+"/", dir+"/") }

func (j *jobRun) addRC(text string, start Place) {
	for i, line := range strings.Split(text, "\n") {
		j.rc = append(j.rc, Word{line, Place{start.File, start.Line + i}})
		j.hiddenRC = j.hiddenRC || slices.ContainsFunc(strings.Fields(line), Opaque)
	}
}
