package proc

import (
	"os"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

var (
	// firstStop keeps the first stop signal for good, since nothing reads it.
	firstStop = make(chan os.Signal, 1)
	catching  atomic.Bool
)

// CatchStops sends the stop signals to a channel for the rest of the process's life.
func CatchStops(to chan<- os.Signal) {
	signal.Notify(to, StopSignals()...)
	signal.Notify(firstStop, StopSignals()...)
	catching.Store(true)
}

// StopHasArrived reports whether a stop signal has been sent to this process since CatchStops. A
// command that was signalled at the same time can exit before the signal is read from the channel.
func StopHasArrived() bool {
	if !catching.Load() {
		return false
	}
	takePendingSignals()
	// Stop returns only when the runtime has passed on every signal that it has taken.
	unused := make(chan os.Signal, 1)
	signal.Notify(unused, syscall.SIGTERM)
	signal.Stop(unused)
	return len(firstStop) > 0
}

// takePendingSignals handles on this thread any signal that waits for another to be scheduled.
// The kernel looks for those whenever a thread's mask changes.
func takePendingSignals() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var one, before unix.Sigset_t
	one.Val[0] = 1 << (syscall.SIGTERM - 1)
	if unix.PthreadSigmask(unix.SIG_BLOCK, &one, &before) == nil {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
	}
}
