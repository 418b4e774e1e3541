package proc

import (
	"encoding/json"
	"net"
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
	ownProgram     = "/proc/self/exe"
	supervisorName = "gpushard-supervisor"
	inboxFD        = 3
	// orderFD shows the current order to AncestorValues, as the supervisor's own environment cannot.
	orderFD = 4
	// holdRequest, in place of a signal's number, comes with the file to keep open from now on.
	holdRequest = 0
)

// SuperviseIfAsked returns at once unless this process was started as a supervisor or a holder, in
// which case it does that job and exits. Call it first in main, and in TestMain.
func SuperviseIfAsked() {
	if len(os.Args) == 0 || os.Args[0] != supervisorName && os.Args[0] != holderName {
		return
	}
	// The caller passes signals on; one sent straight to us would arrive twice.
	signal.Notify(make(chan os.Signal, 1), slices.Concat(StopSignals(), OtherSignals())...)
	switch {
	case os.Args[0] == holderName:
		holdWhileAlive(os.Args[1:])
	case len(os.Args) == 3:
		superviseFork(os.Args[1], os.Args[2])
	default:
		unix.CloseOnExec(orderFD)
		inbox, err := connect(os.NewFile(inboxFD, "inbox"))
		for err == nil {
			var files []*os.File
			if _, files, err = receiveByte(inbox); err == nil {
				err = superviseOrder(files)
			}
		}
	}
	os.Exit(0)
}

func superviseOrder(files []*os.File) error {
	control, err := connect(files[controlFile])
	if err != nil {
		return err
	}
	defer control.Close()
	o, err := readOrder(files[orderFile])
	if err != nil {
		return err
	}
	_ = unix.Dup3(int(files[orderFile].Fd()), orderFD, unix.O_CLOEXEC) // only a diagnosis depends on it
	var last ending
	if c, release, failure := startChild(o.command(files[optionalFiles:]), [3]*os.File(files[stdinFile:])); failure.Err != nil {
		last = failedEnding(failure)
	} else {
		last = c.serve(control)
		release()
	}
	// The lease must be free, and the pipes closed, by the time the caller hears of the end.
	closeAll(files)
	_ = json.NewEncoder(control).Encode(last) // fails only if the caller is dead
	return nil
}

// superviseFork watches over a child that this process had before it became a supervisor. See Adopt.
func superviseFork(pid, controlFD string) {
	group, _ := strconv.Atoi(pid)
	fd, _ := strconv.Atoi(controlFD)
	control, err := connect(os.NewFile(uintptr(fd), "control"))
	if err != nil || group <= 1 || unix.Setpgid(group, group) != nil || adoptOrphans() != nil {
		return
	}
	processes := tree{group: group}
	processes.tieToCaller()
	_, _ = control.Write([]byte{0}) // it tells the caller our process ID
	_ = json.NewEncoder(control).Encode(watchChild(processes, false, "").serve(control))
}

// serve passes the caller's signals to the tree until it is gone, however long that takes, and returns its last ending.
func (c *child) serve(control *net.UnixConn) ending {
	signals, ended := make(chan syscall.Signal), make(chan struct{})
	defer close(ended)
	go func() {
		var held []*os.File
		for alive := true; alive; {
			number, files, err := receiveByte(control)
			if err != nil {
				number, alive = byte(syscall.SIGKILL), false
			} else if number == holdRequest {
				closeAll(held)
				held = files
				continue
			}
			select {
			case signals <- syscall.Signal(number):
			case <-ended:
			}
		}
		<-ended
		closeAll(held)
	}()
	for {
		select {
		case signal := <-signals:
			c.leaveRunning.Store(false)
			c.signalled.Store(true)
			c.send(signal)
		case end := <-c.endings:
			if !end.Lingering {
				return end
			}
			_ = json.NewEncoder(control).Encode(end)
		}
	}
}

// supervisedEnv returns the environment of the command that pid supervises, if it is a supervisor.
func supervisedEnv(pid int) (env []string, ok bool) {
	if name, _ := os.ReadFile(procPath(pid, "cmdline")); string(name) != supervisorName+"\x00" {
		return nil, false
	}
	file, err := os.Open(procPath(pid, "fd/"+strconv.Itoa(orderFD)))
	if err != nil {
		return nil, false
	}
	defer file.Close()
	o, err := readOrder(file)
	return convertAll[string](o.Env), err == nil
}
