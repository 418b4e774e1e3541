package proc

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gpushard/internal/base/console"
)

// holderName is the name of a process that keeps a file open until some other processes are gone.
const holderName = "gpushard-holder"

// UnkillableMark is how the evidence of a process that outlived SIGKILL starts.
const UnkillableMark = "SIGKILL did not end"

// leaveBehind gives up on the processes below root, and describes those that SIGKILL does not end.
// A holder keeps hold open for them: one that hangs while it exits has closed its own copy already.
func leaveBehind(root int, spared []int, hold *os.File) (evidence string) {
	// A supervisor that was stuck has not killed them, so they get one more chance.
	survivors := killUntilGone(time.Second, func() []process {
		return slices.DeleteFunc(descendants(root, spared), func(p process) bool { return p.zombie })
	})
	if len(survivors) == 0 {
		return ""
	}
	if hold != nil {
		holder := &exec.Cmd{
			Path: ownProgram, Args: []string{holderName}, Dir: "/", ExtraFiles: []*os.File{hold}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		}
		for _, p := range survivors {
			holder.Args = append(holder.Args, strconv.Itoa(p.pid))
		}
		if holder.Start() == nil { // if not, the survivors' own copy of the file must do
			_ = holder.Process.Release()
		}
	}
	return describeSurvivors(survivors)
}

// isHolder picks out a process that must outlive whatever tree it was started in, or a GPU would be handed on.
func isHolder(pid int) bool {
	// The name comes first, since reading the arguments of a process that hangs in a driver may hang too.
	if name, _ := os.ReadFile(procPath(pid, "comm")); string(name) != filepath.Base(ownProgram)+"\n" {
		return false
	}
	args := argsOf(pid)
	return len(args) > 0 && args[0] == holderName
}

func describeSurvivors(survivors []process) (evidence string) {
	first := survivors[0]
	name, _ := os.ReadFile(procPath(first.pid, "comm"))
	call, _ := os.ReadFile(procPath(first.pid, "wchan"))
	evidence = fmt.Sprintf("%s process %d (%s), which waits in %s", UnkillableMark, first.pid,
		console.Printable(strings.TrimSpace(string(name))), cmp.Or(strings.TrimLeft(string(call), "0"), "the kernel"))
	if len(survivors) > 1 {
		evidence += fmt.Sprintf(", nor %d more", len(survivors)-1)
	}
	return evidence
}

// KillStartedWith kills the processes that were started with an environment entry that begins with
// prefix. It finds a test's processes when nothing else links them to the caller. It describes
// those that someone else had killed before, and that still live.
func KillStartedWith(prefix string) (unkillable string) {
	find := func() []process {
		return slices.DeleteFunc(allProcesses(), func(p process) bool {
			env, _ := os.ReadFile(procPath(p.pid, "environ"))
			return !strings.Contains("\x00"+string(env), "\x00"+prefix)
		})
	}
	killedBefore := slices.DeleteFunc(find(), func(p process) bool { return !killIsPending(p.pid) })
	survivors := slices.DeleteFunc(killUntilGone(time.Second, find), func(p process) bool {
		return !slices.ContainsFunc(killedBefore, func(before process) bool { return before.pid == p.pid })
	})
	if len(survivors) == 0 {
		return ""
	}
	return describeSurvivors(survivors)
}

func killIsPending(pid int) bool {
	status, _ := os.ReadFile(procPath(pid, "status"))
	_, rest, _ := strings.Cut(string(status), "ShdPnd:")
	var pending uint64
	_, _ = fmt.Sscanf(rest, "%x", &pending)
	return pending&(1<<(syscall.SIGKILL-1)) != 0
}

// killUntilGone kills what find lists until it lists nothing, and returns what is left when patience runs out.
// Patience counts from the first kill, since on a busy host one search can take longer than that.
func killUntilGone(patience time.Duration, find func() []process) []process {
	found := find()
	deadline := time.Now().Add(patience)
	for pause, overdue := time.Millisecond, false; len(found) > 0 && !overdue; pause = min(2*pause, 100*time.Millisecond) {
		for _, p := range found {
			_ = syscall.Kill(p.pid, syscall.SIGKILL)
		}
		time.Sleep(pause) // only a parent is told of a death
		overdue = time.Now().After(deadline)
		found = find()
	}
	return found
}

// holdWhileAlive is the whole life of a holder.
func holdWhileAlive(pids []string) {
	isGone := func(pid string) bool {
		p, ok := readProcess(pid)
		return !ok || p.zombie
	}
	for len(pids) > 0 {
		time.Sleep(250 * time.Millisecond)
		pids = slices.DeleteFunc(pids, isGone)
	}
}
