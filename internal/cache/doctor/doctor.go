// Package doctor finds what keeps a workspace from hitting Bazel's caches, from its rc files and
// GitHub workflows alone, and writes the rc lines that fix it.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
	"gpushard/internal/cache/doctor/workflow"
	"gpushard/internal/format/bazelrc"
)

// Request says what to examine, beside the workflows' own commands.
type Request struct {
	// Dir is in the workspace, or above it.
	Dir string
	// Command is "build", "test", or empty for both.
	Command  string
	Configs  []string
	Bazelrcs []string
	Env      environ.Env
}

// Explicit reports whether the request names a Bazel command of its own.
func (r Request) Explicit() bool {
	return r.Command != "" || len(r.Configs) > 0 || len(r.Bazelrcs) > 0
}

// project is what is read once, however often the rc files are.
type project struct {
	Request
	// base is the folder that paths are shown from, and siblings are all the workspaces being examined.
	workspace, base string
	siblings        []string
	version         bazelrc.Version
	git             *repository
	jobs            []workflow.Job
	gaps            []workflow.Gap
}

// Examine checks the requested command, and each that the workflows run.
func Examine(ctx context.Context, request Request) (Report, error) {
	projects, err := open(ctx, request)
	if err != nil {
		return Report{}, err
	}
	e := examination{report: NewReport()}
	for _, e.project = range projects {
		if err := e.run(); err != nil {
			return Report{}, err
		}
	}
	e.noteUnchecked()
	e.report.Findings = Grouped(e.report.Findings)
	return e.report, nil
}

// open returns a project for each workspace.
func open(ctx context.Context, request Request) ([]*project, error) {
	if !slices.Contains([]string{"", "build", "test"}, request.Command) {
		return nil, fmt.Errorf("--command is %q; use build or test", request.Command)
	}
	workspaces, base, err := findWorkspaces(request.Dir)
	if err != nil {
		return nil, err
	}
	git, root := findRepository(ctx, base, request.Env), base
	if !hasWorkflows(root) {
		root = git.root
	}
	jobs, gaps := workflow.Read(root)
	var projects []*project
	for _, workspace := range workspaces {
		projects = append(projects, &project{
			Request: request, workspace: workspace, base: base, siblings: workspaces,
			version: bazelrc.PinnedVersion(workspace, request.Env), git: git, jobs: jobs, gaps: gaps,
		})
	}
	return projects, nil
}

// examination is one pass over a project.
type examination struct {
	*project
	// overlay stands in for rc files, so that a fix can be tried before it is written.
	overlay map[string]string
	uses    []use
	report  Report
}

// examine returns each finding apart, with repeats.
func (p *project) examine(overlay map[string]string) (Report, error) {
	e := examination{project: p, overlay: overlay, report: Report{Notes: []string{}}}
	err := e.run()
	e.noteUnchecked()
	return e.report, err
}

func (e *examination) run() error {
	for _, gap := range e.gaps {
		e.unchecked(gap.Place, gap.Job, gap.Reason)
	}
	e.uses = nil
	if err := e.collectUses(); err != nil {
		return err
	}
	e.check()
	return nil
}

func (e *examination) check() {
	for _, u := range e.uses {
		e.report.Checked = appendNew(e.report.Checked, u.name)
		e.checkCredentials(u.Files)
		if !u.Options.Bool("build", true) {
			continue // --nobuild runs no action
		}
		for _, check := range []func(use){
			e.checkCache, e.checkUploads, e.checkRepositoryCache,
			e.checkStrictEnv, e.checkVariables, e.checkStamp, e.checkWrapper,
		} {
			check(u)
		}
	}
	e.checkDrivers()
	e.checkWordOrder()
	e.checkHosts()
	e.checkCheckouts()
	e.applyIgnores()
}

func (e *examination) unchecked(place workflow.Place, job, reason string) {
	entry := Unchecked{Place{e.relative(place.File), place.Line}, job, secret.Text(reason)}
	if !slices.Contains(e.report.Unchecked, entry) {
		e.report.Unchecked = append(e.report.Unchecked, entry)
	}
}

// noteUnchecked writes one note for each reason, with every place and job that it applies to.
func (e *examination) noteUnchecked() {
	var reasons []string
	places, jobs := map[string][]string{}, map[[2]string][]string{}
	for _, entry := range e.report.Unchecked {
		reasons, places[entry.Reason] = appendNew(reasons, entry.Reason), appendNew(places[entry.Reason], entry.String())
		if key := [2]string{entry.Reason, entry.String()}; entry.Job != "" {
			jobs[key] = appendNew(jobs[key], entry.Job)
		}
	}
	for _, reason := range reasons {
		for i, place := range places[reason] {
			if names := jobs[[2]string{reason, place}]; names != nil {
				places[reason][i] += " (job " + strings.Join(names, ", ") + ")"
			}
		}
		e.note("not checked: %s: %s", reason, strings.Join(places[reason], ", "))
	}
}

// add records a finding at an option's place, once however many commands meet it.
func (e *examination) add(at bazelrc.Option, finding Finding) {
	finding.File, finding.Line = e.relative(cmp.Or(at.File, e.workspaceRC())), at.Line
	if at.Name != "" && at.File == "" {
		finding.File = commandLine
	}
	finding.Message, finding.Fix = secret.Text(finding.Message), secret.Text(finding.Fix)
	if i := slices.IndexFunc(e.report.Findings, finding.same); i < 0 {
		e.report.Findings = append(e.report.Findings, finding)
	} else if finding.rank() < e.report.Findings[i].rank() {
		e.report.Findings[i] = finding
	}
}

func (e *examination) note(format string, args ...any) {
	e.report.Notes = appendNew(e.report.Notes, secret.Text(fmt.Sprintf(format, args...)))
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (p *project) workspaceRC() string { return filepath.Join(p.workspace, ".bazelrc") }

func within(dir, path string) bool { return strings.HasPrefix(path, dir+"/") }

func (p *project) relative(path string) string {
	if relative, err := filepath.Rel(p.base, path); err == nil && within(p.git.root, path) {
		return relative
	}
	return path
}

func (p *project) where(at bazelrc.Option) string {
	return fmt.Sprintf("%s:%d", p.relative(at.File), at.Line)
}
