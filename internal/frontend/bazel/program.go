package bazel

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/environ"
	"gpushard/internal/format/bazelrc"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// Program is the user's Bazel, and where and how it is started.
type Program struct {
	Path string
	// Dir is the absolute working directory.
	Dir            string
	Env            environ.Env
	Stdin          *os.File
	Stdout, Stderr io.Writer

	// stopping, if set, is called before the first signal to stop is passed on. It returns how long Bazel then has to end.
	stopping func() time.Duration
}

// FindProgram returns the named Bazel, or else GPUSHARD_BAZEL, or else bazel or bazelisk on PATH.
func FindProgram(name string, env environ.Env) (string, error) {
	if name = cmp.Or(name, env.Get("GPUSHARD_BAZEL")); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("cannot run the Bazel named by --bazel or GPUSHARD_BAZEL: %w", err)
		}
		return filepath.Abs(path)
	}
	for _, name := range []string{"bazel", "bazelisk"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("neither bazel nor bazelisk is on PATH; install one, or name it with --bazel")
}

// Replace turns this process into Bazel. It returns only on failure.
func (p Program) Replace(args []string) error {
	return fmt.Errorf("cannot run %s: %w", p.Path, syscall.Exec(p.Path, append([]string{p.Path}, args...), p.Env))
}

// version asks without starting a server if it can. A build of Bazel with no release label counts as the newest.
func (p Program) version(startup []string) (bazelrc.Version, error) {
	var said string
	// Some scripts that wrap Bazel cannot pass --version on.
	for _, args := range [][]string{{"--version"}, append(slices.Clone(startup), "version", "--gnu_format")} {
		var stdout, stderr strings.Builder
		p.Stdout, p.Stderr = &stdout, &stderr
		if _, err := p.run(args); err != nil {
			return nil, err
		}
		for line := range strings.Lines(stdout.String()) {
			if label, ok := strings.CutPrefix(strings.TrimSpace(line), "bazel "); ok {
				if label == "no_version" {
					return bazelrc.Version{9}, nil
				}
				if version := bazelrc.ParseVersion(label); version.AtLeast(6) {
					return version, nil
				} else if len(version) > 0 {
					return nil, fmt.Errorf("%s is Bazel %s, and this command needs 6 or later; 'bazel test --run_under=/path/to/gpushard' works without it", p.Path, label)
				}
			}
		}
		said = strings.TrimSpace(stderr.String())
	}
	return nil, fmt.Errorf("%s does not say which version of Bazel it is: %.2000s", p.Path, said)
}

// stopPatience covers the 15 s that Bazel gives tests to end, and leaves time for the report.
const stopPatience = 17 * time.Second

// ErrInterrupted comes with the exit code of a Bazel that was sent a signal meant for us.
var ErrInterrupted = errors.New("interrupted")

// run waits for Bazel, which gets each signal once: a third SIGINT would kill its server.
// It does not hunt down what Bazel leaves behind, since that is the server.
func (p Program) run(args []string) (code int, err error) {
	command := exec.Command(p.Path, args...)
	command.Dir, command.Env, command.Stdout, command.Stderr = p.Dir, p.Env, p.Stdout, p.Stderr
	atTerminal := false
	if p.Stdin != nil {
		command.Stdin = p.Stdin
		group, err := unix.IoctlGetInt(int(p.Stdin.Fd()), unix.TIOCGPGRP)
		atTerminal = err == nil && group == unix.Getpgrp()
	}
	// At a terminal Bazel stays in our group, for its keys and job control. Elsewhere it hears only us.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: !atTerminal, Pdeathsig: syscall.SIGTERM}
	runtime.LockOSThread() // the parent-death signal follows the thread
	defer runtime.UnlockOSThread()

	signals := make(chan os.Signal, 4)
	signal.Notify(signals, proc.StopSignals()...)
	defer signal.Stop(signals)
	if err := command.Start(); err != nil {
		return 0, fmt.Errorf("cannot run %s: %w", p.Path, err)
	}
	var overdue <-chan time.Time
	done := make(chan struct{})
	go func() {
		_ = command.Wait() // ProcessState says how it ended
		close(done)
	}()
	for {
		select {
		case received := <-signals:
			if received != syscall.SIGQUIT && err == nil { // SIGQUIT asks Bazel for a thread dump
				patience := stopPatience
				if p.stopping != nil {
					patience = p.stopping()
				}
				err, overdue = ErrInterrupted, time.After(patience)
			}
			if !atTerminal {
				_ = syscall.Kill(-command.Process.Pid, received.(syscall.Signal))
			} else if received == syscall.SIGTERM {
				_ = command.Process.Signal(received)
			}
		case <-overdue:
			_ = command.Process.Kill() // its server cancels the command when the client is gone
		case <-done:
			status := command.ProcessState.Sys().(syscall.WaitStatus)
			if status.Signaled() {
				return result.ExitSignalBase + int(status.Signal()), err
			}
			return status.ExitStatus(), err
		}
	}
}
