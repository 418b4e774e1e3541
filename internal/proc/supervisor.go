package proc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// A process that runs many trees at once cannot tell whose orphans it has adopted. So each tree
// gets a supervisor: this same program, which adopts that tree's orphans and kills the tree when
// the caller dies. Over a socket it is sent one byte for each signal, and answers with a report.
const (
	supervisorName = "gpushard-supervisor"
	controlFD      = 3
	heldFD         = 4
)

type supervisorReport struct {
	ExitCode int
	Signal   syscall.Signal
	Err      string
}

func runSupervised(ctx context.Context, command Command, files [3]*os.File) Outcome {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return ownFailure(fmt.Errorf("cannot supervise %s: %w", command.Args[0], err))
	}
	control, theirs := os.NewFile(uintptr(pair[0]), "control"), os.NewFile(uintptr(pair[1]), "control")
	defer control.Close()
	supervisor := &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{supervisorName}, command.Args...),
		Env: append([]string{}, command.Env...), Dir: command.Dir,
		Stdin: files[0], Stdout: files[1], Stderr: files[2],
		ExtraFiles: []*os.File{theirs, files[0]},
		// With no controlling terminal, a prompt cannot stop the tree, and this supervisor with it.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if command.Hold != nil {
		supervisor.ExtraFiles[1] = command.Hold
	}
	restore := narrowAffinity(command.CPUs)
	err = supervisor.Start()
	restore()
	_ = theirs.Close()
	if err != nil {
		return ownFailure(fmt.Errorf("cannot supervise %s: %w", command.Args[0], err))
	}

	exited, stopped := make(chan struct{}), make(chan bool)
	go func() {
		stopped <- relay(ctx, command, exited, func(signal syscall.Signal) { _, _ = control.Write([]byte{byte(signal)}) })
	}()
	var report supervisorReport
	decodeErr := json.NewDecoder(control).Decode(&report)
	waitErr := supervisor.Wait()
	close(exited)
	outcome := Outcome{ExitCode: report.ExitCode, Signal: report.Signal, Stopped: <-stopped}
	if decodeErr != nil {
		return ownFailure(fmt.Errorf("the process that supervised %s died: %w", command.Args[0], errors.Join(waitErr, decodeErr)))
	}
	if report.Err != "" {
		outcome.Err = errors.New(report.Err)
	}
	return outcome
}

// SuperviseIfAsked returns at once unless this process was started as a supervisor, in which case
// it does that job and exits. Call it first in main, and in TestMain.
func SuperviseIfAsked() {
	if len(os.Args) < 2 || os.Args[0] != supervisorName {
		return
	}
	unix.CloseOnExec(controlFD)
	unix.CloseOnExec(heldFD)
	control := os.NewFile(controlFD, "control")
	// The caller passes signals on; one sent straight to us would arrive twice.
	signal.Notify(make(chan os.Signal, 1), slices.Concat(StopSignals(), OtherSignals())...)
	signals := make(chan os.Signal)
	go func() {
		for number := make([]byte, 1); ; signals <- syscall.Signal(number[0]) {
			if _, err := io.ReadFull(control, number); err != nil {
				signals <- syscall.SIGKILL // the caller is dead
				return
			}
		}
	}()

	runtime.LockOSThread()
	outcome := runDirect(context.Background(), Command{
		Args: os.Args[1:], Env: os.Environ(), Hold: os.NewFile(heldFD, "held"),
		Signals: signals, Grace: math.MaxInt64,
	}, [3]*os.File{os.Stdin, os.Stdout, os.Stderr})
	report := supervisorReport{ExitCode: outcome.ExitCode, Signal: outcome.Signal}
	if outcome.Err != nil {
		report.Err = outcome.Err.Error()
	}
	_ = json.NewEncoder(control).Encode(report) // fails only if the caller is dead
	os.Exit(0)
}
