package proc

import (
	"os"
	"strconv"
	"strings"

	"gpushard/internal/base/environ"
)

// Running is a process that Walk has found.
type Running struct {
	PID  int
	Args []string
}

// Env returns the environment that it was started with, and false if it has ended or is another user's.
func (r Running) Env() (environ.Env, bool) {
	entries, err := os.ReadFile(procPath(r.PID, "environ"))
	return strings.Split(string(entries), "\x00"), err == nil && argsOf(r.PID) != nil
}

// Dir returns its working directory, or "".
func (r Running) Dir() string {
	dir, _ := os.Readlink(procPath(r.PID, "cwd"))
	return dir
}

// Walk visits the processes below root, and goes below each for which visit returns true.
func Walk(root int, visit func(Running) (descend bool)) {
	var table []process
	var walk func(parent int)
	walk = func(parent int) {
		children, listed := childrenOf(parent)
		if !listed && parent == root {
			table = allProcesses()
		}
		for _, p := range table {
			if p.parent == parent && !listed {
				children = append(children, strconv.Itoa(p.pid))
			}
		}
		for _, child := range children {
			pid, _ := strconv.Atoi(child)
			if args := argsOf(pid); args != nil && visit(Running{pid, args}) {
				walk(pid)
			}
		}
	}
	walk(root)
}

func argsOf(pid int) []string {
	line, _ := os.ReadFile(procPath(pid, "cmdline"))
	if len(line) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
}
