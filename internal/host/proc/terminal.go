package proc

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// openTerminalLike makes a pseudo-terminal of model's size that leaves output bytes as they are.
func openTerminalLike(model *os.File) (ours, theirs *os.File, err error) {
	if model == nil {
		return nil, nil, errors.ErrUnsupported
	}
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours = os.NewFile(uintptr(fd), "/dev/ptmx")
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	}
	if err == nil {
		theirs, err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(uint32(number))), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		_ = ours.Close()
		return nil, nil, err
	}
	if modes, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
		modes.Oflag &^= unix.OPOST
		_ = unix.IoctlSetTermios(fd, unix.TCSETS, modes)
	}
	if size, err := unix.IoctlGetWinsize(int(model.Fd()), unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size)
	}
	return ours, theirs, nil
}

// jobControl lends the terminal to the command's process group, but only once the command asks
// for it, so that wrappers side by side and pipelines do not take it from each other.
type jobControl struct {
	tree
	lent atomic.Pointer[os.File]
	// suspending is set from when Ctrl-Z is passed on until the command stops.
	suspending atomic.Bool
}

func (j *jobControl) send(signal syscall.Signal) {
	if signal == syscall.SIGTSTP {
		j.suspending.Store(true)
	}
	j.signal(signal)
}

// childStopped does what a shell would for a command that the terminal stopped.
func (j *jobControl) childStopped(signal syscall.Signal) {
	const ownGroup = 0
	suspending := j.suspending.Swap(false)
	switch {
	case signal == syscall.SIGTTIN || signal == syscall.SIGTTOU:
		if !j.lend() { // we are in the background ourselves, so we ask the shell or wrapper above
			stopUntilContinued(ownGroup, signal)
		}
	case j.lent.Load() != nil: // Ctrl-Z went to the command's group alone, so ours is yet to stop
		j.takeBack()
		stopUntilContinued(ownGroup, syscall.SIGSTOP)
	case suspending:
		stopUntilContinued(os.Getpid(), syscall.SIGSTOP)
	default:
		return // someone stopped it on purpose
	}
	j.signal(syscall.SIGCONT)
}

// stopUntilContinued waits for SIGCONT, since kill can return before another thread has acted on the signal.
func stopUntilContinued(target int, stop syscall.Signal) {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	_ = unix.Kill(target, stop)
	select {
	case <-continued:
	case <-time.After(time.Second): // the first process of a container cannot be stopped
	}
}

func (j *jobControl) lend() bool {
	terminal, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return false
	}
	foreground, err := unix.IoctlGetUint32(int(terminal.Fd()), unix.TIOCGPGRP)
	if err != nil || int(foreground) != unix.Getpgrp() || setForeground(terminal, j.group) != nil {
		_ = terminal.Close()
		return false
	}
	j.lent.Store(terminal)
	return true
}

func (j *jobControl) takeBack() {
	if terminal := j.lent.Swap(nil); terminal != nil {
		_ = setForeground(terminal, unix.Getpgrp())
		_ = terminal.Close()
	}
}

// setForeground blocks SIGTTOU, which would stop a caller that is in the background.
func setForeground(terminal *os.File, group int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var blocked, before unix.Sigset_t
	blocked.Val[0] = 1 << (unix.SIGTTOU - 1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before); err != nil {
		return err
	}
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) }()
	return unix.IoctlSetPointerInt(int(terminal.Fd()), unix.TIOCSPGRP, group)
}
