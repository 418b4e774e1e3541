package proc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// wrapperName is the process name by which an outer wrapper knows an inner one, whatever its file is called.
const wrapperName = "gpushard"

// tree is a command's processes: all that are below the caller, which adopts orphans.
type tree struct {
	// group is the command's process, and its process group.
	group int
	// spared are the groups of children that the caller had before, such as the tee in `cmd > >(tee log)`.
	spared []int
}

// newTree is called before the command starts.
func newTree() (t tree, err error) {
	if hasChild(unix.P_ALL, 0) {
		for _, p := range descendants(os.Getpid(), nil) {
			t.spared = append(t.spared, p.group)
		}
	}
	return t, adoptOrphans()
}

// adoptOrphans makes this process the parent of its orphaned descendants, which keeps them findable.
func adoptOrphans() error {
	if filepath.Base(os.Args[0]) != wrapperName {
		_ = os.WriteFile("/proc/self/comm", []byte(wrapperName), 0)
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("cannot adopt orphaned processes: %w", err)
	}
	return nil
}

func hasChild(idType, id int) bool {
	return unix.Waitid(idType, id, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) == nil
}

// tieToCaller has the kernel kill the process group when the caller dies, where a parent-death
// signal reaches only the first process. Whichever end of this pipe is closed first makes the other
// signal its owner. If that cannot be set up, the inherited lease still keeps the GPU taken.
func (t tree) tieToCaller() (untie func(spare bool)) {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC) != nil {
		return func(bool) {}
	}
	for _, end := range ends {
		for _, setting := range [...][2]int{{unix.F_SETOWN, -t.group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			_, _ = unix.FcntlInt(uintptr(end), setting[0], setting[1])
		}
	}
	return func(spare bool) {
		if spare {
			for _, end := range ends {
				_, _ = unix.FcntlInt(uintptr(end), unix.F_SETFL, 0)
			}
		}
		_, _ = unix.Close(ends[0]), unix.Close(ends[1])
	}
}

// signal signals the command's process group, and each descendant that has left it.
func (t tree) signal(signal syscall.Signal) {
	others := descendants(os.Getpid(), t.spared)
	_ = unix.Kill(-t.group, signal)
	for _, p := range others {
		if p.group != t.group && (signal == syscall.SIGKILL || !belowWrapper(p, others)) {
			_ = unix.Kill(p.pid, signal)
		}
	}
	if asksToStop(signal) {
		_ = unix.Kill(-t.group, syscall.SIGCONT) // a stopped process cannot act on it
	}
}

// belowWrapper reports whether p runs under another gpushard, which passes signals on by itself.
func belowWrapper(p process, all []process) bool {
	for _, ancestor := range all {
		if ancestor.pid == p.parent {
			name, _ := os.ReadFile(procPath(ancestor.pid, "comm"))
			return string(name) == wrapperName+"\n" || belowWrapper(ancestor, all)
		}
	}
	return false
}

// killAndReap leaves nothing of the tree but what the caller has no right to kill. It waits for a
// process that SIGKILL does not end until abandoned is set.
func (t tree) killAndReap(abandoned *atomic.Bool) {
	// A process can be born, and its parent end, while /proc is being read. So the work is done
	// only after rounds in which nothing was found and nothing died.
	const quietRounds = 2
	quiet := 0
	for pause := time.Millisecond; !abandoned.Load(); pause = min(2*pause, 100*time.Millisecond) {
		reaped, remain := reapChildren()
		if reaped {
			quiet = 0
		}
		if !remain || quiet == quietRounds {
			return
		}
		if quiet++; t.kill() {
			quiet = 0
			time.Sleep(pause) // giving back GPU memory takes a while
		}
	}
}

// kill reports whether it reached anything. It kills whole groups where they are surely the
// tree's, since that catches a process that forks and exits faster than /proc can be read.
func (t tree) kill() (reached bool) {
	reached = hasChild(unix.P_PGID, t.group) && unix.Kill(-t.group, syscall.SIGKILL) == nil
	ownSession, _ := unix.Getsid(0)
	for _, p := range descendants(os.Getpid(), t.spared) {
		if p.session != ownSession && p.group > 1 {
			_ = unix.Kill(-p.group, syscall.SIGKILL)
		}
		if !p.zombie && unix.Kill(p.pid, syscall.SIGKILL) == nil {
			reached = true
		}
	}
	return reached
}

// reapChildren reaps the children that have ended, and reports whether others remain.
func reapChildren() (reaped, remain bool) {
	// The bound is for children that are born as fast as they are reaped.
	for range 256 {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
		if pid <= 0 && !errors.Is(err, unix.EINTR) {
			return reaped, err == nil
		}
		reaped = true
	}
	return true, true
}
