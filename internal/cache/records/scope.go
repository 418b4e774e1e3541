package records

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpushard/internal/base/environ"
)

// Scope says whose records are meant.
type Scope struct {
	// Project is the same for every clone, such as "example.com/team/repo".
	Project string
	Branch  string
	// Fallbacks are read, in order, when Branch has no record: a pull request's target, then the default branch.
	Fallbacks []string
}

// FindScope works out the project and branch of a folder from GPUSHARD_PROJECT and GPUSHARD_BRANCH,
// the variables of CI services, and git. Without any of those it uses the folder's name.
func FindScope(ctx context.Context, dir string, env environ.Env) Scope {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // finding the first commit walks all history
	defer cancel()
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	repo := repository{ctx, dir, env}
	scope := Scope{Project: env.Get("GPUSHARD_PROJECT"), Branch: cmp.Or(env.Get("GPUSHARD_BRANCH"), ciBranch(env))}
	if scope.Project == "" {
		scope.Project = repo.project()
	}
	if scope.Branch == "" {
		scope.Branch = cmp.Or(repo.git("symbolic-ref", "--short", "-q", "HEAD"), "HEAD")
	}
	defaultBranch := cmp.Or(firstSet(env, "CI_DEFAULT_BRANCH", "BUILDKITE_PIPELINE_DEFAULT_BRANCH"), gitHubDefaultBranch(env))
	remoteHead := strings.TrimPrefix(repo.git("symbolic-ref", "-q", "refs/remotes/origin/HEAD"), "refs/remotes/origin/")
	// Builds with no branch, such as those of an unpacked archive, save under HEAD.
	for _, branch := range []string{targetBranch(env), defaultBranch, remoteHead, "main", "master", "HEAD"} {
		if branch != "" && branch != scope.Branch && !slices.Contains(scope.Fallbacks, branch) {
			scope.Fallbacks = append(scope.Fallbacks, branch)
		}
	}
	return scope
}

func ciBranch(env environ.Env) string {
	source := firstSet(env, "GITHUB_HEAD_REF", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CHANGE_BRANCH")
	if source != "" && source == targetBranch(env) {
		return "fork:" + source // a fork's main must not replace the records of ours
	}
	branch := cmp.Or(source, firstSet(env, "GITHUB_REF_NAME", "GITHUB_REF", "CI_COMMIT_REF_NAME", "BUILDKITE_BRANCH",
		"CIRCLE_BRANCH", "BRANCH_NAME", "GIT_BRANCH"))
	return strings.TrimPrefix(strings.TrimPrefix(branch, "refs/heads/"), "origin/")
}

func targetBranch(env environ.Env) string {
	return firstSet(env, "GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "BUILDKITE_PULL_REQUEST_BASE_BRANCH", "CHANGE_TARGET")
}

// gitHubDefaultBranch reads the workflow's event, since a checkout there has no origin/HEAD.
func gitHubDefaultBranch(env environ.Env) string {
	var event struct {
		Repository struct {
			DefaultBranch string `json:"default_branch"`
		}
	}
	if data, err := os.ReadFile(env.Get("GITHUB_EVENT_PATH")); err == nil {
		_ = json.Unmarshal(data, &event) // without it, the usual names are tried
	}
	return event.Repository.DefaultBranch
}

func firstSet(env environ.Env, names ...string) string {
	for _, name := range names {
		if value := env.Get(name); value != "" {
			return value
		}
	}
	return ""
}

type repository struct {
	ctx context.Context
	dir string
	env environ.Env
}

// git returns a command's first line, or nothing if it fails.
func (r repository) git(args ...string) string {
	command := exec.CommandContext(r.ctx, "git", append([]string{"-C", r.dir}, args...)...)
	command.Env = r.env
	output, _ := command.Output()
	line, _, _ := strings.Cut(string(output), "\n")
	return line
}

// project asks git before CI, because a job may check out several repositories.
func (r repository) project() string {
	const maxLocalClones = 4
	origin := r
	for range maxLocalClones {
		remote := strings.TrimPrefix(origin.git("config", "--get", "remote.origin.url"), "file://")
		if remote == "" {
			break
		}
		if !filepath.IsAbs(remote) {
			return projectOfURL(remote)
		}
		origin.dir = remote // a clone of a folder is the project that the folder is
	}
	if name := r.env.Get("GITHUB_REPOSITORY"); name != "" {
		return projectOfURL(cmp.Or(r.env.Get("GITHUB_SERVER_URL"), "github.com") + "/" + name)
	}
	if remote := firstSet(r.env, "CI_PROJECT_URL", "BUILDKITE_REPO", "CIRCLE_REPOSITORY_URL", "GIT_URL"); remote != "" {
		return projectOfURL(remote)
	}
	for _, repo := range []repository{origin, r} {
		if commit := repo.git("rev-list", "--max-parents=0", "--first-parent", "HEAD"); commit != "" {
			return commit
		}
	}
	return filepath.Base(r.dir)
}

// projectOfURL gives HOST/PATH for a git URL in any spelling, with no user, password or port.
func projectOfURL(remote string) string {
	_, rest, hasScheme := strings.Cut(remote, "://")
	if !hasScheme {
		rest = remote
	}
	rest, _, _ = strings.Cut(rest[strings.LastIndex(rest, "@")+1:], "?")
	if !hasScheme {
		rest = strings.Replace(rest, ":", "/", 1) // host:path, as scp has it
	}
	host, path, _ := strings.Cut(rest, "/")
	host, _, _ = strings.Cut(host, ":")
	return strings.ToLower(host + "/" + strings.TrimSuffix(strings.Trim(path, "/"), ".git"))
}
