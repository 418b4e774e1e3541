package proc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Fork is a supervised tree whose first process another program has forked from itself.
type Fork struct {
	remote
	pid  int
	hold atomic.Pointer[os.File]
	// shelf is shared with the supervisor, and has the file to hold.
	shelf *shelf
	files forkFiles
}

// Adopt puts a supervisor above a process that another program forks. ask must pass that program
// the two files. The program forks twice, and the process in the middle executes program with the
// arguments "gpushard-supervisor", its child's ID and the descriptor of control.
func Adopt(ctx context.Context, ask func(control, program *os.File) error) (*Fork, error) {
	program, err := os.Open(ownProgram)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	control, theirs, err := SocketPair()
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = control.Close() })()
	supervisor, err := greeter(control, func() error { return errors.Join(ask(theirs, program), theirs.Close()) })
	if err == nil {
		children, ok := childrenOf(supervisor)
		if !ok {
			for _, p := range descendants(supervisor, nil) {
				children = append(children, strconv.Itoa(p.pid))
			}
		}
		if process, _ := os.FindProcess(supervisor); len(children) > 0 { // FindProcess cannot fail on Linux
			pid, _ := strconv.Atoi(children[0])
			f := &Fork{remote: remote{process, control}, pid: pid}
			if f.shelf, err = newShelf(); err == nil {
				f.files = openForkFiles(supervisor, pid)
				f.tell(holdRequest, f.shelf.receiving)
				return f, nil
			}
		}
		err = cmp.Or(err, errors.New("it ended at once"))
	}
	_ = control.Close()
	return nil, err
}

// greeter returns the ID of the process that first writes to conn after prompt. The kernel gives it, so it is right across PID namespaces.
func greeter(conn *net.UnixConn, prompt func() error) (pid int, err error) {
	raw, err := conn.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PASSCRED, 1) })
	}
	if err := errors.Join(err, prompt()); err != nil {
		return 0, err
	}
	extra := make([]byte, unix.CmsgSpace(unix.SizeofUcred))
	_, size, _, _, err := conn.ReadMsgUnix(make([]byte, 1), extra)
	if err != nil {
		return 0, fmt.Errorf("its supervisor did not start: %w", err)
	}
	if messages, _ := unix.ParseSocketControlMessage(extra[:size]); len(messages) > 0 {
		if sender, err := unix.ParseUnixCredentials(&messages[0]); err == nil && sender.Pid > 0 {
			return int(sender.Pid), nil
		}
	}
	return 0, errors.New("its supervisor is in a PID namespace that cannot be seen from here")
}

// Wait does for the fork what Run does for a command with these Signals. Call it once.
func (f *Fork) Wait(signals <-chan os.Signal) Outcome {
	defer f.control.Close()
	defer f.shelf.close()
	defer f.files.close()
	w := watch{ctx: context.Background(), command: Command{Signals: signals}}
	outcome, gone := w.await(f.supervisor.Pid, f.endings(), f.send)
	if !gone {
		outcome.Unkillable = leaveBehind(f.supervisor.Pid, nil, f.hold.Load())
		_ = f.supervisor.Kill()
	}
	return outcome
}

// Root returns the process above all of the tree's.
func (f *Fork) Root() int { return f.supervisor.Pid }

// Hold takes the place of Command.Hold: the supervisor keeps file open until the tree is gone, or the next call.
func (f *Fork) Hold(file *os.File) {
	f.hold.Store(file)
	_ = f.shelf.put(file) // it fails when the tree is gone, or when no file can be passed to the fork either
}

// KillOthers kills all of the tree but its first process, and reports whether they were gone within patience.
func (f *Fork) KillOthers(patience time.Duration) bool {
	return len(killUntilGone(patience, f.others)) == 0
}

// others includes the zombies that the supervisor is about to reap, so that the next test does not see them.
func (f *Fork) others() []process {
	if f.files.showAlone() {
		return nil
	}
	own, ok := childrenOf(f.pid)
	if adopted, alsoOK := childrenOf(f.supervisor.Pid); ok && alsoOK && len(own)+len(adopted) == 1 {
		return nil
	}
	_ = f.supervisor.Signal(syscall.SIGCONT)
	return slices.DeleteFunc(descendants(f.supervisor.Pid, nil), func(p process) bool { return p.pid == f.pid || p.zombie && p.parent == f.pid })
}

// OutputHolders lists the orphans that alone keep open a pipe which the first process reads.
func (f *Fork) OutputHolders() (pids []int) {
	if adopted, ok := childrenOf(f.supervisor.Pid); ok && len(adopted) <= 1 {
		return nil
	}
	abandoned, inUse := pipes(f.pid, unix.S_IRUSR), pipes(f.pid, unix.S_IWUSR)
	attached := map[int]bool{f.pid: true}
	var orphans []int
	for _, p := range descendants(f.supervisor.Pid, nil) { // parents come first
		if attached[p.parent] {
			attached[p.pid], inUse = true, append(inUse, pipes(p.pid, unix.S_IWUSR)...)
		} else if p.pid != f.pid {
			orphans = append(orphans, p.pid)
		}
	}
	isAbandoned := func(pipe string) bool { return slices.Contains(abandoned, pipe) && !slices.Contains(inUse, pipe) }
	return slices.DeleteFunc(orphans, func(pid int) bool { return !slices.ContainsFunc(pipes(pid, unix.S_IWUSR), isAbandoned) })
}

// pipes names the pipes that a process has open for reading (S_IRUSR) or writing (S_IWUSR).
func pipes(pid int, access os.FileMode) (names []string) {
	entries, _ := os.ReadDir(procPath(pid, "fd"))
	for _, entry := range entries {
		name, _ := os.Readlink(procPath(pid, "fd/"+entry.Name()))
		if info, err := entry.Info(); err == nil && strings.HasPrefix(name, "pipe:") && info.Mode()&access != 0 {
			names = append(names, name)
		}
	}
	return names
}
