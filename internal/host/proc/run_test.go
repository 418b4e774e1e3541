package proc_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/host/proc"
	"gpushard/internal/host/proc/proctest"
)

func TestMain(m *testing.M) {
	proc.SuperviseIfAsked()
	os.Exit(m.Run())
}

// eachWay runs a test with and without a supervisor. No test here is parallel: without one, Run takes every child as its own.
func eachWay(t *testing.T, test func(t *testing.T, shell func(script string) proc.Command)) {
	for _, supervised := range []bool{false, true} {
		t.Run(fmt.Sprint("supervised=", supervised), func(t *testing.T) {
			test(t, func(script string) proc.Command {
				return proc.Command{Args: []string{"sh", "-c", script}, Env: os.Environ(), Supervised: supervised, Grace: 50 * time.Millisecond}
			})
		})
	}
}

// start runs a command until it prints a number, and returns that and what waits for the outcome.
func start(ctx context.Context, t *testing.T, command proc.Command) (number int, wait func() proc.Outcome) {
	t.Helper()
	reader, writer := io.Pipe()
	command.Stdout = writer
	ended := make(chan proc.Outcome, 1)
	go func() { ended <- proc.Run(ctx, command); _ = writer.Close() }()
	if _, err := fmt.Fscanln(bufio.NewReader(reader), &number); err != nil {
		t.Fatal(err, <-ended)
	}
	t.Cleanup(func() { _ = reader.Close() })
	return number, func() proc.Outcome { return <-ended }
}

func TestTheOutcomeIsAsAShellGivesIt(t *testing.T) {
	eachWay(t, func(t *testing.T, shell func(string) proc.Command) {
		for script, want := range map[string]proc.Outcome{
			"true":          {},
			"exit 7":        {ExitCode: 7},
			"kill -USR1 $$": {ExitCode: 138, Signal: syscall.SIGUSR1},
		} {
			if got := proc.Run(t.Context(), shell(script)); got != want {
				t.Errorf("%s: got %+v, want %+v", script, got, want)
			}
		}
		missing := shell("")
		missing.Args = []string{"no-such-program"}
		if got := proc.Run(t.Context(), missing); got.ExitCode != 127 || got.Err == nil {
			t.Errorf("a missing program gave %+v", got)
		}
	})
}

func TestWhatACommandLeavesRunningIsKilled(t *testing.T) {
	eachWay(t, func(t *testing.T, shell func(string) proc.Command) {
		straggler, wait := start(t.Context(), t, shell("(setsid sleep 600 & echo $!)"))
		if got := wait(); got != (proc.Outcome{}) || syscall.Kill(straggler, 0) == nil {
			t.Errorf("got %+v, or process %d is left", got, straggler)
		}
	})
}

func TestEveryStopSignalIsFollowedBySIGKILL(t *testing.T) {
	eachWay(t, func(t *testing.T, shell func(string) proc.Command) {
		for _, signal := range proc.StopSignals() {
			command, signals := shell("trap '' INT TERM HUP QUIT; echo 0; sleep 600"), make(chan os.Signal, 1)
			command.Signals = signals
			_, wait := start(t.Context(), t, command)
			if signals <- signal; wait().Signal != syscall.SIGKILL {
				t.Errorf("%v was not", signal)
			}
		}
	})
}

func TestAStopDoesNotWaitForAReader(t *testing.T) {
	eachWay(t, func(t *testing.T, shell func(string) proc.Command) {
		ctx, stop := context.WithCancel(t.Context())
		_, wait := start(ctx, t, shell("exec yes 0"))
		if stop(); !wait().Stopped {
			t.Error("the command was not stopped")
		}
	})
}

func TestAnUnkillableProcessKeepsTheHoldAndNothingElse(t *testing.T) {
	eachWay(t, func(t *testing.T, shell func(string) proc.Command) {
		freezer, path := proctest.NewFreezer(t), t.TempDir()
		lock := func(how int) (*os.File, error) {
			file, _ := os.Open(path)
			t.Cleanup(func() { _ = file.Close() })
			return file, unix.Flock(int(file.Fd()), how)
		}
		command := shell("exec bash -c 'exec 100>&-; echo $$; exec sleep 600'")
		command.Hold, _ = lock(unix.LOCK_EX)
		command.KillWait = 50 * time.Millisecond
		ctx, stop := context.WithCancel(t.Context())
		pid, wait := start(ctx, t, command)
		freezer.Freeze(pid)
		stop()
		if got := wait(); !got.Stopped || !strings.Contains(got.Unkillable, fmt.Sprint("process ", pid)) {
			t.Errorf("got %+v", got)
		}
		_ = command.Hold.Close()
		if next := proc.Run(t.Context(), shell("exit 3")); next != (proc.Outcome{ExitCode: 3}) {
			t.Errorf("the next command gave %+v", next)
		}
		if _, err := lock(unix.LOCK_EX | unix.LOCK_NB); err == nil {
			t.Fatal("the hold ended while the process lived")
		}
		freezer.Thaw()
		if _, err := lock(unix.LOCK_EX); err != nil {
			t.Error(err)
		}
	})
}

func TestNoStopDependsOnTheSupervisor(t *testing.T) {
	command := proc.Command{
		Args: []string{"sh", "-c", "echo $PPID; exec sleep 600"}, Env: os.Environ(), Supervised: true,
		Grace: 50 * time.Millisecond, KillWait: 2 * time.Second,
	}
	for name, harm := range map[string]func(*testing.T, int){
		"stopped": func(_ *testing.T, pid int) { _ = syscall.Kill(pid, syscall.SIGSTOP) },
		"killed":  func(_ *testing.T, pid int) { _ = syscall.Kill(pid, syscall.SIGKILL) },
		"frozen":  func(t *testing.T, pid int) { proctest.NewFreezer(t).Freeze(pid) },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			supervisor, wait := start(ctx, t, command)
			harm(t, supervisor)
			stop()
			if got := wait(); got.ExitCode == 0 || got.Escaped != (name == "killed") || got.Unkillable != "" {
				t.Errorf("got %+v", got)
			}
		})
	}
}
