package compat_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
)

const releasedCommit = "b4bd07b2f530cef6873fa2c4d908a13827b7f3f8"

// buildReleased builds the released gpushard from the checkout's history.
func buildReleased(t *testing.T) string {
	t.Helper()
	root, dir := harness.Root(t), harness.Dir(t)
	if exec.Command("git", "-C", root, "cat-file", "-e", releasedCommit+"^{commit}").Run() != nil {
		t.Skipf("this checkout lacks the released commit %.7s; 'git fetch --unshallow' gets it", releasedCommit)
	}
	harness.Run(t, root, os.Environ(), "git", "archive", "-o", filepath.Join(dir, "source.tar"), releasedCommit).Want(t, 0)
	harness.Run(t, dir, os.Environ(), "tar", "xf", "source.tar").Want(t, 0)
	env := environ.Env(os.Environ()).With("CGO_ENABLED", "0")
	harness.Run(t, dir, env, "go", "build", "-trimpath", "-buildvcs=false", "-o", "released", "./tools/gpushard").Want(t, 0)
	return filepath.Join(dir, "released")
}

func TestSharingAHostWithTheRelease(t *testing.T) {
	released, current := buildReleased(t), harness.Binary(t, "gpushard")
	for name, pair := range map[string][2]string{"the release first": {released, current}, "the release second": {current, released}} {
		first, second := pair[0], pair[1]
		t.Run(name, func(t *testing.T) {
			t.Run("a lease keeps the other waiting until it ends", func(t *testing.T) { leaseIsHeeded(newProject(t), first, second) })
			t.Run("quarantine", func(t *testing.T) {
				p := newProject(t)
				p.run(first, "quarantine", "add", "0", "--reason", "too hot").Want(t, 0)
				p.run(second, "quarantine", "list").Want(t, 0, "too hot")
				p.run(second, "run", "--gpus", "0", "--", "true").Want(t, 125, "quarantine")
				p.run(second, "quarantine", "clear", "0").Want(t, 0)
				p.run(first, "run", "--gpus", "0", "--", "true").Want(t, 0)
			})
			t.Run("one runs inside the other's lease", func(t *testing.T) {
				newProject(t).run(first, "run", "--count", "all", "--", second, "run", "--wait", "1m", "--", "echo", "inside").Want(t, 0, "inside")
			})
			t.Run("one merges the other's report", func(t *testing.T) {
				p := newProject(t)
				p.run(first, "run", "--name", "red", "--report-dir", "one", "--", "false").Want(t, 1)
				p.run(second, "report", "--merge", "--report-dir", "all", "one").Want(t, 1, "failed: red")
			})
		})
	}
}

func leaseIsHeeded(p project, first, second string) {
	holder := harness.Command(p, p.dir, p.env, first, "run", "--name", "holder", "--gpus", "0", "--exclusive", "--",
		"sh", "-c", "echo ready; cat; echo holder >>order")
	release, err := holder.StdinPipe()
	if err != nil {
		p.Fatal(err)
	}
	defer release.Close()
	startUntil(p, holder, "ready")
	p.run(second, "status").Want(p, 0, "holder")
	p.run(second, "run", "--exclusive", "--report-dir", "free", "--", "true").Want(p, 0)
	p.holds("free/shard-1.xml")

	waiter := harness.Command(p, p.dir, p.env, second, "run", "--gpus", "0", "--", "sh", "-c", "echo waiter >>order")
	startUntil(p, waiter, "holder") // it says whom it waits for
	if err := release.Close(); err != nil {
		p.Fatal(err)
	}
	if codes := [2]int{harness.ExitCode(p, holder.Wait()), harness.ExitCode(p, waiter.Wait())}; codes != [2]int{} {
		p.Errorf("exit codes %v", codes)
	}
	p.holds("order", "holder\nwaiter\n")
}

// startUntil starts a command, and returns once it has printed a line that holds text.
func startUntil(p project, command *exec.Cmd, text string) {
	p.Helper()
	output, err := command.StdoutPipe()
	if command.Stderr = command.Stdout; err == nil {
		err = command.Start()
	}
	if err != nil {
		p.Fatal(err)
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), text) {
			return
		}
	}
	p.Fatalf("%q ended without printing %q", command.Args, text)
}
