package records

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpushard/internal/base/environ"
)

func TestProjectIsTheSameInEverySpelling(t *testing.T) {
	for _, remote := range []string{
		"https://example.com/Team/Repo", "https://ci:hun/t@er2@example.com:8443/team/repo.git/", "git@example.com:team/repo.git",
		"ssh://git@example.com:22/team/repo", "https://example.com/team/repo?token=hunter2",
	} {
		if got := projectOfURL(remote); got != "example.com/team/repo" {
			t.Errorf("%s: got %q", remote, got)
		}
	}
}

func TestScopeFromCI(t *testing.T) {
	dir := t.TempDir()
	event := filepath.Join(dir, "event.json")
	if err := os.WriteFile(event, []byte(`{"repository": {"default_branch": "develop"}}`), 0o644); err != nil {
		t.Fatal(err)
	}
	github := environ.Env{"GITHUB_REPOSITORY=Team/repo", "GITHUB_EVENT_PATH=" + event, "GITHUB_REF_NAME=7/merge", "GITHUB_BASE_REF=main"}
	fallbacks := []string{"main", "develop", "master", "HEAD"}
	for _, test := range []struct {
		env  environ.Env
		want Scope
	}{
		{github.With("GITHUB_HEAD_REF", "fix"), Scope{"github.com/team/repo", "fix", fallbacks}},
		{github.With("GITHUB_HEAD_REF", "main"), Scope{"github.com/team/repo", "fork:main", fallbacks}},
		{github.With("GPUSHARD_PROJECT", "p").With("GPUSHARD_BRANCH", "b"), Scope{"p", "b", fallbacks}},
		{
			environ.Env{"CI_PROJECT_URL=https://example.com/a/b", "CI_COMMIT_REF_NAME=main", "CI_DEFAULT_BRANCH=main"},
			Scope{"example.com/a/b", "main", []string{"master", "HEAD"}},
		},
		{environ.Env{}, Scope{filepath.Base(dir), "HEAD", []string{"main", "master"}}},
	} {
		if diff := cmp.Diff(test.want, FindScope(t.Context(), dir, test.env)); diff != "" {
			t.Errorf("%v:\n%s", test.env, diff)
		}
	}
}

func TestClonesShareAProject(t *testing.T) {
	dir, env := t.TempDir(), environ.Env{"PATH=" + os.Getenv("PATH")}
	git := func(args ...string) {
		command := exec.Command("git", append([]string{"-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...)
		command.Dir, command.Env = dir, env
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	git("init", "-b", "trunk", "first")
	git("-C", "first", "commit", "--allow-empty", "-m", "one")
	git("-C", "first", "commit", "--allow-empty", "-m", "two")
	git("clone", "--depth=1", "file://"+dir+"/first", "second")
	git("-C", "second", "checkout", "-b", "fix")
	first, second := FindScope(t.Context(), dir+"/first", env), FindScope(t.Context(), dir+"/second", env)
	if first.Project != second.Project || first.Branch != "trunk" || second.Branch != "fix" || second.Fallbacks[0] != "trunk" {
		t.Errorf("the scopes are %v and %v", first, second)
	}
	git("-C", "first", "remote", "add", "origin", "https://ci:hunter2@example.com/team/repo.git")
	if got := FindScope(t.Context(), dir+"/second", env).Project; got != "example.com/team/repo" {
		t.Errorf("the project is %q", got)
	}
}
