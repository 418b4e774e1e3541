package proc

import (
	"bytes"
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"gpushard/internal/base/environ"
)

// process is a line of the process table.
type process struct {
	pid, parent, group, session int
	zombie, stopped             bool
}

// allProcesses reads the process table, zombies included.
func allProcesses() (all []process) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil // this /proc is another PID namespace's, so its numbers mean other processes
	}
	names, _ := dir.Readdirnames(-1)
	for _, name := range names {
		if p, ok := readProcess(name); ok {
			all = append(all, p)
		}
	}
	return all
}

// descendants lists the processes below root, parents first, but for holders, the spared groups and
// what is below them. It reads all of /proc, since not every kernel lists a process's children.
func descendants(root int, spared []int) []process {
	children := map[int][]process{}
	for _, p := range allProcesses() {
		if !slices.Contains(spared, p.group) {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	var below []process
	for queue := []int{root}; len(queue) > 0; queue = queue[1:] {
		for _, child := range children[queue[0]] {
			if !isHolder(child.pid) {
				queue, below = append(queue, child.pid), append(below, child)
			}
		}
		delete(children, queue[0])
	}
	return below
}

func readProcess(name string) (p process, ok bool) {
	var err error
	if p.pid, err = strconv.Atoi(name); err != nil {
		return p, false
	}
	stat, err := os.ReadFile("/proc/" + name + "/stat")
	// The command's name, in brackets, may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const state, parent, group, session, threads = 0, 1, 2, 3, 17
	if err != nil || len(fields) <= threads {
		return p, false
	}
	p.parent, _ = strconv.Atoi(string(fields[parent]))
	p.group, _ = strconv.Atoi(string(fields[group]))
	p.session, _ = strconv.Atoi(string(fields[session]))
	// A process whose first thread has ended shows as a zombie while its other threads run on.
	p.zombie = string(fields[state]) == "Z" && string(fields[threads]) == "1"
	p.stopped = string(fields[state]) == "T"
	return p, true
}

// WakeDescendants continues the caller's descendants that a signal has stopped, unless they have this variable.
func WakeDescendants(unless string) {
	for _, p := range descendants(os.Getpid(), nil) {
		if !p.stopped {
			continue
		}
		if env, _ := (Running{PID: p.pid}).Env(); !env.Has(unless) {
			_ = syscall.Kill(p.pid, syscall.SIGCONT) // it may have ended
		}
	}
}

// AncestorValues returns what a variable was set to when each of the caller's ancestors started,
// nearest first, for those that had it and that the caller may look into. For a supervisor it is
// the value that its command was given.
func AncestorValues(variable string) (values []string) {
	for p, ok := readProcess(strconv.Itoa(os.Getpid())); ok && p.parent > 0; p, ok = readProcess(strconv.Itoa(p.parent)) {
		env, isSupervisor := supervisedEnv(p.parent)
		if !isSupervisor {
			entries, _ := os.ReadFile(procPath(p.parent, "environ"))
			env = strings.Split(string(entries), "\x00")
		}
		if value, ok := environ.Env(env).Lookup(variable); ok {
			values = append(values, value)
		}
	}
	return values
}

// childrenOf lists a process's children without reading all of /proc, if this kernel can.
func childrenOf(pid int) (children []string, ok bool) {
	threads, err := os.ReadDir(procPath(pid, "task"))
	for _, thread := range threads {
		list, readErr := os.ReadFile(procPath(pid, "task/"+thread.Name()+"/children"))
		children, err = append(children, strings.Fields(string(list))...), cmp.Or(err, readErr)
	}
	return children, err == nil
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }
