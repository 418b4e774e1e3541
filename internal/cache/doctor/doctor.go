// Package doctor finds what keeps a workspace from hitting Bazel's caches, from its rc files and
// GitHub workflows alone, and writes the rc lines that fix it.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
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
	// Dir is in the workspace.
	Dir string
	// Command is "build", "test", or empty for both.
	Command  string
	Configs  []string
	Bazelrcs []string
	Env      environ.Env
}

func (r Request) explicit() bool {
	return r.Command != "" || len(r.Configs) > 0 || len(r.Bazelrcs) > 0
}

// project is what is read once, however often the rc files are.
type project struct {
	Request
	workspace string
	version   bazelrc.Version
	git       *repository
	jobs      []workflow.Job
	notes     []string
}

// Examine checks the requested command, and each that the workflows run.
func Examine(ctx context.Context, request Request) (Report, error) {
	p, err := open(ctx, request)
	if err != nil {
		return Report{}, err
	}
	return p.examine(nil)
}

func open(ctx context.Context, request Request) (*project, error) {
	if !slices.Contains([]string{"", "build", "test"}, request.Command) {
		return nil, fmt.Errorf("--command is %q; use build or test", request.Command)
	}
	workspace, err := findWorkspace(request.Dir)
	if err != nil {
		return nil, err
	}
	p := &project{Request: request, workspace: workspace, version: bazelrc.PinnedVersion(workspace, request.Env)}
	p.git = findRepository(ctx, workspace, request.Env)
	root := workspace
	if !exists(filepath.Join(root, ".github", "workflows")) {
		root = p.git.root
	}
	p.jobs, p.notes = workflow.Read(root)
	return p, nil
}

func findWorkspace(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder; name the Bazel workspace", dir)
	}
	if workspace, ok := bazelrc.FindWorkspace(dir); ok {
		return workspace, nil
	}
	// A copy of just the configuration is enough to examine.
	if exists(filepath.Join(dir, ".bazelrc")) || exists(filepath.Join(dir, ".github", "workflows")) {
		return dir, nil
	}
	return "", fmt.Errorf("%s is not in a Bazel workspace; name a folder that has MODULE.bazel, WORKSPACE or .bazelrc", dir)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// examination is one pass over a project.
type examination struct {
	*project
	// overlay stands in for rc files, so that a fix can be tried before it is written.
	overlay map[string]string
	uses    []use
	report  Report
}

func (p *project) examine(overlay map[string]string) (Report, error) {
	e := examination{project: p, overlay: overlay, report: Report{Findings: []Finding{}, Checked: []string{}, Notes: []string{}}}
	for _, note := range p.notes {
		e.note("%s", note)
	}
	if err := e.collectUses(); err != nil {
		return Report{}, err
	}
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
	e.checkCheckouts()
	slices.SortStableFunc(e.report.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return e.report, nil
}

// add records a finding at an option's place, once however many commands meet it.
func (e *examination) add(at bazelrc.Option, finding Finding) {
	finding.File, finding.Line = e.relative(cmp.Or(at.File, e.workspaceRC())), at.Line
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
	if relative, err := filepath.Rel(p.workspace, path); err == nil && within(p.git.root, path) {
		return relative
	}
	return path
}

func (p *project) where(at bazelrc.Option) string {
	return fmt.Sprintf("%s:%d", p.relative(at.File), at.Line)
}
