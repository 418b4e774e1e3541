// Package run_test tries `gpushard run`, and the commands around it, as real processes on simulated GPUs.
package run_test

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpushard/e2e/harness"
	"gpushard/internal/base/environ"
	"gpushard/internal/host/status"
)

// holdScript prints its GPUs, and ends when its input does.
const holdScript = `echo "$GPUSHARD_LEASED_GPUS"; cat`

// host is a working folder, some simulated GPUs and a lease directory.
type host struct {
	*testing.T
	dir string
	env environ.Env
}

func newHost(t *testing.T, gpus string) host {
	t.Parallel()
	return host{t, harness.Dir(t), harness.Env(t).With("GPUSHARD_SIMULATE", gpus).With("GPUSHARD_JOBS_PER_GPU", "1")}
}

// with returns the host with more NAME=VALUE variables.
func (h host) with(variables ...string) host {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		h.env = h.env.With(name, value)
	}
	return h
}

func (h host) gpushard(args ...string) harness.Result {
	h.Helper()
	return harness.Run(h, h.dir, h.env, append([]string{"gpushard"}, args...)...)
}

func runArgs(script string, flags []string) []string {
	return slices.Concat([]string{"run"}, flags, []string{"--", "bash", "-c", script})
}

func (h host) run(script string, flags ...string) harness.Result {
	h.Helper()
	return h.gpushard(runArgs(script, flags)...)
}

func (h host) write(files map[string]string) { harness.WriteFiles(h, h.dir, files) }
func (h host) read(name string) string       { return harness.ReadFile(h, h.dir+"/"+name) }

func (h host) status() (s status.Status) {
	h.Helper()
	h.must(json.Unmarshal([]byte(h.gpushard("status", "--json").Want(h, 0).Stdout), &s))
	return s
}

func (h host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h host) equal(what string, got, want any) {
	h.Helper()
	if got != want {
		h.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func (h host) contains(text string, wants ...string) {
	h.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			h.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

// job is a program in the background, with its two output streams as one.
type job struct {
	host
	command *exec.Cmd
	input   io.WriteCloser
	output  *os.File
	lines   *bufio.Reader
}

func (h host) start(script string, flags ...string) *job {
	h.Helper()
	return h.background(harness.Command(h, h.dir, h.env, append([]string{"gpushard"}, runArgs(script, flags)...)...))
}

func (h host) background(command *exec.Cmd) *job {
	h.Helper()
	stdin, input, err := os.Pipe()
	h.must(err)
	output, stdout, err := os.Pipe()
	h.must(err)
	command.Stdin, command.Stdout, command.Stderr = stdin, stdout, stdout
	h.must(command.Start())
	_, _ = stdin.Close(), stdout.Close()
	h.Cleanup(func() { _, _, _, _ = input.Close(), command.Process.Kill(), command.Wait(), output.Close() })
	return &job{h, command, input, output, bufio.NewReader(output)}
}

// hold starts a holder and checks which GPUs it got.
func (h host) hold(wantGPUs string, flags ...string) *job {
	h.Helper()
	j := h.start(holdScript, flags...)
	h.equal("GPUs", j.line(), wantGPUs)
	return j
}

// queue starts a caller and returns once it waits for the given reason.
func (h host) queue(wantReason string, flags ...string) *job {
	h.Helper()
	j := h.start(holdScript, flags...)
	h.contains(j.line(), "waiting for", wantReason)
	return j
}

func (j *job) line() string {
	j.Helper()
	j.must(j.output.SetReadDeadline(time.Now().Add(time.Minute)))
	line, err := j.lines.ReadString('\n')
	j.must(err)
	return strings.TrimRight(line, "\r\n")
}

func (j *job) signal(signal syscall.Signal) { j.must(j.command.Process.Signal(signal)) }

func (j *job) wait() int { return harness.ExitCode(j, j.command.Wait()) }

func (j *job) finish() {
	j.Helper()
	j.must(j.input.Close())
	j.equal("exit code", j.wait(), 0)
}

func exists(pid string) bool {
	_, err := os.Stat("/proc/" + pid)
	return err == nil
}

// inNamespace runs a script as the root of new user and mount namespaces.
func (h host) inNamespace(script string) harness.Result {
	h.Helper()
	if exec.Command("unshare", "-rm", "true").Run() != nil {
		harness.Missing(h, "the right to make user namespaces")
	}
	return harness.Run(h, h.dir, h.env, "unshare", "-rm", "bash", "-ec", script)
}
