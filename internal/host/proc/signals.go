package proc

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// StopSignals returns the signals that ask a run to end. It leaves out SIGHUP under nohup.
func StopSignals() []os.Signal {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

// OtherSignals returns the rest of the signals that a wrapper passes on.
func OtherSignals() []os.Signal {
	return []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGABRT, syscall.SIGTSTP}
}

// Raise ends this process by a signal, as its command was ended, but without a core dump.
// It returns only if the process is immune, as the first one of a container is.
func Raise(fatal syscall.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	// The Go runtime has no way to give a signal such as SIGSEGV its default action back.
	var defaultAction [4]uint64
	const sigsetBytes = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(fatal), uintptr(unsafe.Pointer(&defaultAction)), 0, sigsetBytes, 0, 0)
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), fatal)
}
