package proc

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"gpushard/internal/result"
)

// child is a tree whose first process is this process's own child.
type child struct {
	jobControl
	endings chan ending
	// abandoned stops the reaping, which would otherwise take the next command's exit status.
	abandoned atomic.Bool
	// leaveRunning is Command.LeaveRunning, until the tree is stopped.
	leaveRunning atomic.Bool
}

// startChild starts a command, and returns what to call when done with it, from the same goroutine.
func startChild(command Command, files [3]*os.File) (c *child, release func(), failure Outcome) {
	// The kernel sends the parent-death signal when the starting thread ends, so keep that thread.
	runtime.LockOSThread()
	processes, err := newTree()
	if err != nil {
		failure = ownFailure(err)
	} else {
		processes.group, failure = start(command, files)
	}
	if failure.Err != nil {
		runtime.UnlockOSThread()
		return nil, nil, failure
	}
	untie := processes.tieToCaller()
	c = watchChild(processes, command.LeaveRunning)
	return c, func() { untie(c.leaveRunning.Load()); runtime.UnlockOSThread() }, failure
}

func watchChild(processes tree, leaveRunning bool) *child {
	c := &child{jobControl: jobControl{tree: processes}, endings: make(chan ending, 2)}
	c.leaveRunning.Store(leaveRunning)
	go func() {
		end := c.wait()
		if end.Signal != 0 {
			c.leaveRunning.Store(false)
		}
		if !c.leaveRunning.Load() && hasChild(unix.P_ALL, 0) {
			end.Lingering = true
			c.endings <- end
			c.killAndReap(&c.abandoned)
			end.Lingering = false
		}
		c.endings <- end
	}()
	return c
}

// wait waits for the first process to end, and meanwhile reaps the orphans that come to us.
func (c *child) wait() ending {
	for {
		// This only looks, so that a wait which has been abandoned takes nothing.
		_ = unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT, nil)
		if c.abandoned.Load() {
			return ending{}
		}
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WNOHANG, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return failedEnding(ownFailure(fmt.Errorf("cannot wait for the command: %w", err)))
		case pid != c.group:
		case status.Stopped():
			c.childStopped(status.StopSignal())
		case status.Signaled():
			signal := status.Signal()
			byKeyboard := c.lent.Load() != nil && (signal == unix.SIGINT || signal == unix.SIGQUIT)
			return ending{ExitCode: result.ExitSignalBase + int(signal), Signal: signal, Interrupted: byKeyboard}
		default:
			return ending{ExitCode: status.ExitStatus()}
		}
	}
}

func (w *watch) runDirect(files [3]*os.File) Outcome {
	c, release, failure := startChild(w.command, files)
	if failure.Err != nil {
		return failure
	}
	defer release()
	defer c.takeBack()
	outcome, gone := w.await(os.Getpid(), c.endings, c.send)
	if !gone {
		c.abandoned.Store(true)
		outcome.Unkillable = leaveBehind(os.Getpid(), c.spared, w.command.Hold)
	}
	return outcome
}
