package proc

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/result"
)

const (
	outputPoll = 20 * time.Millisecond
	// orphanPatience outlasts a wrapper's wait for a test that cannot be killed.
	orphanPatience = 20 * time.Second
)

// child is a tree whose first process is this process's own child.
type child struct {
	jobControl
	endings chan ending
	// abandoned stops the reaping, which would otherwise take the next command's exit status.
	abandoned atomic.Bool
	// leaveRunning is Command.LeaveRunning, until the tree is stopped.
	leaveRunning atomic.Bool
	// signalled ends the wait of Command.AwaitOutput.
	signalled atomic.Bool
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
	var output string
	if command.AwaitOutput {
		output, _ = os.Readlink(procPath(os.Getpid(), fmt.Sprint("fd/", files[1].Fd())))
	}
	c = watchChild(processes, command.LeaveRunning, output)
	return c, func() { untie(c.leaveRunning.Load()); runtime.UnlockOSThread() }, failure
}

// watchChild takes the tree for ended once its first process has, and none writes to the pipe named output.
func watchChild(processes tree, leaveRunning bool, output string) *child {
	c := &child{jobControl: jobControl{tree: processes}, endings: make(chan ending, 2)}
	c.leaveRunning.Store(leaveRunning)
	go func() {
		end := c.wait()
		for output != "" && !c.signalled.Load() && hasChild(unix.P_ALL, 0) && isWrittenBelow(os.Getpid(), output) {
			time.Sleep(outputPoll)
		}
		// A signal to every process ends a script's shell at once, while its runners are still stopping their tests.
		for began := time.Now(); asksToStop(end.Signal) && c.leaveRunning.Load() && time.Since(began) < orphanPatience; time.Sleep(outputPoll) {
			if _, remain := reapChildren(); !remain {
				break
			}
		}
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

func isWrittenBelow(root int, pipe string) bool {
	return slices.ContainsFunc(Descendants(root), func(pid int) bool { return slices.Contains(pipes(pid, unix.S_IWUSR), pipe) })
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
