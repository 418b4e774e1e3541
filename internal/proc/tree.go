package proc

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// process is a line of the process table.
type process struct {
	pid, parent, group int
	zombie             bool
}

// descendants lists the living processes below root. It reads all of /proc, since not every
// kernel lists a process's children.
func descendants(root int) []process {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil // this /proc is another PID namespace's, so its numbers mean other processes
	}
	names, _ := dir.Readdirnames(-1)
	children := map[int][]process{}
	for _, name := range names {
		if p, ok := readProcess(name); ok {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	var living []process
	for queue := []int{root}; len(queue) > 0; queue = queue[1:] {
		for _, child := range children[queue[0]] {
			queue = append(queue, child.pid)
			if !child.zombie {
				living = append(living, child)
			}
		}
		delete(children, queue[0])
	}
	return living
}

func readProcess(name string) (p process, ok bool) {
	var err error
	if p.pid, err = strconv.Atoi(name); err != nil {
		return p, false
	}
	stat, err := os.ReadFile("/proc/" + name + "/stat")
	// The command's name, in brackets, may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const state, parent, group, threads = 0, 1, 2, 17
	if err != nil || len(fields) <= threads {
		return p, false
	}
	p.parent, _ = strconv.Atoi(string(fields[parent]))
	p.group, _ = strconv.Atoi(string(fields[group]))
	// A process whose first thread has ended shows as a zombie while its other threads run on.
	p.zombie = string(fields[state]) == "Z" && string(fields[threads]) == "1"
	return p, true
}

// signalTree signals the command's process group, and each descendant that has left it.
func signalTree(group int, signal syscall.Signal) {
	others := descendants(os.Getpid())
	_ = unix.Kill(-group, signal)
	for _, p := range others {
		if p.group != group && (signal == syscall.SIGKILL || !belowWrapper(p, others)) {
			_ = unix.Kill(p.pid, signal)
		}
	}
	if signal == syscall.SIGTERM {
		_ = unix.Kill(-group, syscall.SIGCONT) // a stopped process cannot act on it
	}
}

// belowWrapper reports whether p runs under another gpushard, which passes signals on by itself.
func belowWrapper(p process, tree []process) bool {
	for _, ancestor := range tree {
		if ancestor.pid == p.parent {
			name, _ := os.ReadFile("/proc/" + strconv.Itoa(ancestor.pid) + "/comm")
			return string(name) == "gpushard\n" || belowWrapper(ancestor, tree)
		}
	}
	return false
}

// SignalDescendants signals every living process below root, and returns how many it reached.
// Orphans are among them only if root is a child subreaper.
func SignalDescendants(root int, signal syscall.Signal) (reached int) {
	for _, p := range descendants(root) {
		if unix.Kill(p.pid, signal) == nil {
			reached++
		}
	}
	return reached
}

// KillDescendants kills every process below root and returns when they are dead, which takes a
// while for one that is giving back GPU memory. Reaping them is left to root.
func KillDescendants(root int) {
	for pause := time.Millisecond; SignalDescendants(root, syscall.SIGKILL) > 0; pause = min(2*pause, 100*time.Millisecond) {
		time.Sleep(pause) // only a parent is told of a death
	}
}

// killAndReapChildren leaves the caller with no child, but for those it has no right to kill.
// A tree that left nothing behind costs one system call.
func killAndReapChildren() {
	const rounds = 3 // a process can be born, and its parent end, while /proc is being read
	for round := 0; reapChildren() && round < rounds; round++ {
		KillDescendants(os.Getpid())
	}
}

// reapChildren reaps the children that have ended, and reports whether others remain.
func reapChildren() (remain bool) {
	for {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
		if pid <= 0 && !errors.Is(err, unix.EINTR) {
			return err == nil
		}
	}
}
