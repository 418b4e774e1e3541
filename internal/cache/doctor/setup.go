package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpushard/internal/base/atomicfile"
	"gpushard/internal/base/secret"
	"gpushard/internal/format/bazelrc"
)

// SetupFile is the rc file, at the top of the workspace, that holds the fixes.
const SetupFile = "gpushard-cache.bazelrc"

const (
	setupHeader = "# Written by `gpushard cache setup` (format 1). It only adds lines, so edits are kept.\n"
	// With try-import, a checkout that lacks the file still builds.
	importLine = "try-import %workspace%/" + SetupFile + "\n"
)

// Choices are the fixes that only the user can decide on.
type Choices struct {
	// Cache is a URL or a folder for every build to use. Without it, a build with no cache gets a folder.
	Cache string
	// Upload switches uploads on where they are off.
	Upload bool
}

// Plan is a set of fixes, each of which was tried against the rc files and seen to work.
type Plan struct {
	FormatVersion int `json:"format_version"`
	// Lines are the rc lines to add.
	Lines []string `json:"lines"`
	// Remaining are the findings that the lines leave.
	Remaining []Finding `json:"remaining"`
	Notes     []string  `json:"notes"`

	path, rcPath string
	// old and rc are the present content of those files, and importText is what the latter lacks.
	old, rc, importText string
}

// PlanSetup works out the rc lines that fix what Examine finds. It writes nothing.
func PlanSetup(ctx context.Context, request Request, choices Choices) (*Plan, error) {
	projects, err := open(ctx, request)
	if err != nil {
		return nil, err
	}
	p := projects[0]
	if len(projects) > 1 {
		return nil, fmt.Errorf("%s holds several workspaces; name one of %s", p.base, strings.Join(p.siblings, ", "))
	}
	plan, err := p.emptyPlan()
	if err != nil {
		return nil, err
	}
	if choices.Cache != "" {
		line, err := cacheLine(choices.Cache)
		if err != nil {
			return nil, err
		}
		plan.chooseCache(line)
	}
	// One fix can bring another fault into view.
	for {
		report, err := p.examine(plan.overlay())
		if err != nil {
			return nil, err
		}
		plan.Remaining, plan.Notes = report.Findings, report.Notes
		count := len(plan.Lines)
		if err := plan.addFixes(p, choices); err != nil || len(plan.Lines) == count {
			plan.Remaining = Grouped(plan.Remaining)
			return plan, err
		}
	}
}

func (p *project) emptyPlan() (*Plan, error) {
	plan := &Plan{FormatVersion: FormatVersion, Lines: []string{}, path: filepath.Join(p.workspace, SetupFile), rcPath: p.workspaceRC()}
	// Reading as Bazel would also refuses files that are too large to load below.
	reader := bazelrc.Reader{Dir: p.workspace, Workspace: p.workspace, Version: p.version, Overlay: map[string]string{plan.path: ""}}
	files, err := reader.Read([]string{"--nosystem_rc"})
	if err != nil {
		return nil, err
	}
	for path, content := range map[string]*string{plan.path: &plan.old, plan.rcPath: &plan.rc} {
		data, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		*content = string(data)
	}
	if !slices.Contains(files.Paths, plan.path) {
		plan.importText = separator(plan.rc) + importLine
	}
	return plan, nil
}

// separator ends text's last line and adds an empty one, which also ends a dangling continuation.
func separator(text string) string {
	switch {
	case text == "":
		return ""
	case strings.HasSuffix(text, "\n"):
		return "\n"
	}
	return "\n\n"
}

func cacheLine(cache string) (string, error) {
	scheme, _, isURL := strings.Cut(cache, "://")
	switch {
	case secret.IsValue(cache):
		return "", errors.New("--cache holds a credential, which must not be written to an rc file; put it in ~/.netrc or a credential helper")
	case strings.ContainsAny(cache, "\r\n"):
	case !isURL && (filepath.IsAbs(cache) || strings.HasPrefix(cache, "~/")):
		return rcLine("build", "--disk_cache="+cache), nil
	case isURL && slices.Contains([]string{"http", "https", "grpc", "grpcs"}, scheme):
		return rcLine("build", "--remote_cache="+cache), nil
	}
	return "", errors.New("--cache needs an http, https, grpc or grpcs URL, or an absolute path")
}

// chooseCache adds a cache's line, unless it is already the last to set its flag.
func (plan *Plan) chooseCache(line string) {
	flag, _, _ := strings.Cut(line, "=")
	for _, old := range slices.Backward(strings.Split(plan.old, "\n")) {
		if old == line {
			return
		}
		if strings.HasPrefix(old, flag+"=") {
			break
		}
	}
	plan.Lines = append(plan.Lines, line)
}

// addFixes keeps each finding's lines if the finding goes away with them. They can lose to a file
// that Bazel reads later, or to a command line.
func (plan *Plan) addFixes(p *project, choices Choices) error {
	// A real cache for one command may also serve those that have none, so the fallback goes last.
	findings := inOrder(plan.Remaining)
	slices.SortStableFunc(findings, func(a, b Finding) int { return fallbackRank(a) - fallbackRank(b) })
	current := plan.Remaining
	for _, finding := range findings {
		if !slices.ContainsFunc(current, finding.same) || finding.Kind == KindNotUploaded && !choices.Upload {
			continue
		}
		trial := *plan
		trial.Lines = slices.Clone(plan.Lines)
		for _, line := range finding.rcLines {
			trial.Lines = appendNew(trial.Lines, line)
		}
		if len(trial.Lines) == len(plan.Lines) {
			continue
		}
		report, err := p.examine(trial.overlay())
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(report.Findings, finding.same) {
			plan.Lines, current = trial.Lines, report.Findings
		}
	}
	return nil
}

func fallbackRank(finding Finding) int {
	if finding.Kind == KindNoCache && finding.subject == noCacheAtAll {
		return 1
	}
	return 0
}

func (plan *Plan) content() string {
	if len(plan.Lines) == 0 {
		return plan.old
	}
	start := setupHeader
	if plan.old != "" {
		start = plan.old + separator(plan.old)
	}
	return start + strings.Join(plan.Lines, "\n") + "\n"
}

func (plan *Plan) overlay() map[string]string {
	return map[string]string{plan.path: plan.content(), plan.rcPath: plan.rc + plan.importText}
}

// Write adds the lines to SetupFile and has .bazelrc import it. It returns the files it changed.
func (plan *Plan) Write() (changed []string, err error) {
	if len(plan.Lines) > 0 {
		if err := atomicfile.WriteFile(plan.path, []byte(plan.content()), 0o666); err != nil {
			return nil, err
		}
		changed = append(changed, plan.path)
	}
	if plan.importText == "" || plan.content() == "" {
		return changed, nil
	}
	// Appending keeps the user's bytes, mode, owner and links, which a rename would not.
	file, err := os.OpenFile(plan.rcPath, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err == nil {
		_, err = file.WriteString(plan.importText)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return changed, fmt.Errorf("%w; add `%s` to it yourself", err, strings.TrimSpace(importLine))
	}
	return append(changed, plan.rcPath), nil
}
