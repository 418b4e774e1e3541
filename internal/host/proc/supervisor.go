package proc

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A process that runs many trees at once cannot tell whose orphans it has adopted. So each tree
// gets a supervisor: this same program, which adopts that tree's orphans and kills the tree when
// the caller dies. It takes orders from its inbox, one tree after another, until the inbox closes.
const (
	supervisorName = "gpushard-supervisor"
	inboxFD        = 3
	// orderFD shows the current order to AncestorValues, as the supervisor's own environment cannot.
	orderFD = 4
)

type supervisorReport struct {
	ExitCode int
	Signal   syscall.Signal
	Err      string
}

// SuperviseIfAsked returns at once unless this process was started as a supervisor, in which case
// it does that job and exits. Call it first in main, and in TestMain.
func SuperviseIfAsked() {
	if len(os.Args) != 1 || os.Args[0] != supervisorName {
		return
	}
	unix.CloseOnExec(inboxFD)
	unix.CloseOnExec(orderFD)
	// The caller passes signals on; one sent straight to us would arrive twice.
	signal.Notify(make(chan os.Signal, 1), slices.Concat(StopSignals(), OtherSignals())...)
	for {
		files, ok := receiveOrder(inboxFD)
		if !ok {
			os.Exit(0)
		}
		outcome := supervise(files)
		// The lease must be free, and the pipes closed, by the time the caller hears of the end.
		files.closeAllButControl()
		report := supervisorReport{ExitCode: outcome.ExitCode, Signal: outcome.Signal}
		if outcome.Err != nil {
			report.Err = outcome.Err.Error()
		}
		_ = json.NewEncoder(files.control).Encode(report) // fails only if the caller is dead
		_ = files.control.Close()
	}
}

func supervise(files orderFiles) Outcome {
	command, err := readOrder(files.order)
	if err != nil {
		return ownFailure(err)
	}
	_ = unix.Dup3(int(files.order.Fd()), orderFD, unix.O_CLOEXEC) // only a diagnosis depends on it
	signals, ended := make(chan os.Signal), make(chan struct{})
	defer close(ended)
	go func() {
		for number, alive := make([]byte, 1), true; alive; {
			if _, err := io.ReadFull(files.control, number); err != nil {
				number[0], alive = byte(syscall.SIGKILL), false
			}
			select {
			case signals <- syscall.Signal(number[0]):
			case <-ended:
				return
			}
		}
	}()
	command.Hold, command.Signals, command.Grace = files.hold, signals, math.MaxInt64
	return runDirect(context.Background(), command, files.streams)
}

// supervisedEnv returns the environment of the command that pid supervises, if it is a supervisor.
func supervisedEnv(pid int) (env []string, ok bool) {
	dir := "/proc/" + strconv.Itoa(pid)
	if name, _ := os.ReadFile(dir + "/cmdline"); string(name) != supervisorName+"\x00" {
		return nil, false
	}
	order, err := os.Open(dir + "/fd/" + strconv.Itoa(orderFD))
	if err != nil {
		return nil, false
	}
	defer order.Close()
	command, err := readOrder(order)
	return command.Env, err == nil
}
