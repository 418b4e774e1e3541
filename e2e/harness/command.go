package harness

import (
	"bufio"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpushard/internal/base/environ"
)

// Env returns an environment with the tools on PATH, no GPU masks or gpushard settings from the
// developer's shell, and a lease directory and cache folder of its own.
func Env(t testing.TB) environ.Env {
	t.Helper()
	env := environ.Env(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "GPUSHARD_") || strings.HasSuffix(name, "_VISIBLE_DEVICES")
	}))
	dir := Dir(t)
	return env.
		With("PATH", filepath.Dir(Binary(t, "gpushard"))+":"+env.Get("PATH")).
		With("NO_GCE_CHECK", "true"). // --google_default_credentials must never ask a real metadata server
		With("GPUSHARD_LEASE_DIR", filepath.Join(dir, "leases")).
		With("XDG_CACHE_HOME", filepath.Join(dir, "cache"))
}

// Command prepares a program to run in dir. The names gpushard and litshim mean the built tools.
func Command(t testing.TB, dir string, env environ.Env, argv ...string) *exec.Cmd {
	t.Helper()
	program := argv[0]
	if program == "gpushard" || program == "litshim" {
		program = Binary(t, program)
	}
	command := exec.Command(program, argv[1:]...)
	command.Dir, command.Env = dir, env
	return command
}

// Hold starts a process that prints a line when it is ready and ends with its input. It returns
// after that line, and ends the process when the test is over.
func Hold(t testing.TB, holder *exec.Cmd) (pid int) {
	t.Helper()
	var stderr bytes.Buffer
	holder.Stderr = &stderr
	stdin, stdinErr := holder.StdinPipe()
	stdout, stdoutErr := holder.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr, holder.Start()); err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatalf("%s ended before it was ready: %v\n%s", holder.Args[0], holder.Wait(), &stderr)
	}
	t.Cleanup(func() { _, _ = stdin.Close(), holder.Wait() })
	return holder.Process.Pid
}

// Result is how a program ended. Code is 128 plus the number of a fatal signal.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a program to its end.
func Run(t testing.TB, dir string, env environ.Env, argv ...string) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command := Command(t, dir, env, argv...)
	command.Stdout, command.Stderr = &stdout, &stderr
	code := ExitCode(t, command.Run())
	return Result{stdout.String(), stderr.String(), code}
}

// ExitCode turns the error of exec.Cmd's Run or Wait into the code that a shell would show.
func ExitCode(t testing.TB, err error) int {
	t.Helper()
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		t.Fatal(err)
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return exit.ExitCode()
}

// Want stops the test unless the program exited with code and printed each text on either stream.
func (r Result) Want(t testing.TB, code int, texts ...string) Result {
	t.Helper()
	if r.Code != code {
		t.Fatalf("exit code %d, want %d\nstdout:\n%s\nstderr:\n%s", r.Code, code, r.Stdout, r.Stderr)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout, text) && !strings.Contains(r.Stderr, text) {
			t.Fatalf("output lacks %q\nstdout:\n%s\nstderr:\n%s", text, r.Stdout, r.Stderr)
		}
	}
	return r
}
