package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/environ"
	"gpushard/internal/result"
)

// holdDescriptor is the lowest number for Command.Hold. Shell scripts use 3 to 9, and bash 10 up and 63 down.
const holdDescriptor, lowHoldDescriptor = 100, 20

// start starts the command in a process group of its own, from the calling thread, which must be locked.
func start(command Command, files [3]*os.File) (pid int, failure Outcome) {
	if command.Hold != nil {
		// This copy lacks close-on-exec. Naming it among the child's files would close the lower
		// descriptors that we inherited, such as a make jobserver's.
		held, err := unix.FcntlInt(command.Hold.Fd(), unix.F_DUPFD, holdDescriptor)
		if errors.Is(err, unix.EINVAL) { // above ulimit -n
			held, err = unix.FcntlInt(command.Hold.Fd(), unix.F_DUPFD, lowHoldDescriptor)
		}
		if err != nil {
			return 0, ownFailure(fmt.Errorf("cannot pass the lease to %s: %w", command.Args[0], err))
		}
		defer unix.Close(held)
	}
	defer narrowAffinity(command.CPUs)()

	attributes := &syscall.ProcAttr{
		Dir:   command.Dir,
		Env:   command.Env,
		Files: []uintptr{files[0].Fd(), files[1].Fd(), files[2].Fd()},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}
	if command.Socket != nil {
		attributes.Files = append(attributes.Files, command.Socket.Fd())
	}
	path, err := lookPath(command)
	if err == nil {
		pid, err = syscall.ForkExec(path, command.Args, attributes)
	}
	if errors.Is(err, unix.ENOEXEC) && isText(inDir(command.Dir, path)) { // a script with no #!, as shells allow
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"/bin/sh", path}, command.Args[1:]...), attributes)
	}
	if err != nil {
		return 0, cannotStart(command, path, err)
	}
	return pid, Outcome{}
}

func cannotStart(command Command, path string, err error) Outcome {
	code, hint := result.ExitCannotExecute, ""
	if errors.Is(err, fs.ErrNotExist) {
		code, hint = result.ExitNotFound, "; check the name and PATH"
		if _, statErr := os.Stat(inDir(command.Dir, path)); statErr == nil && path != "" {
			hint = "; the file exists, so its interpreter or loader is missing"
		}
	} else if errors.Is(err, fs.ErrPermission) {
		hint = "; it must be a file with execute permission"
	}
	return Outcome{ExitCode: code, Err: fmt.Errorf("cannot run %q: %w%s", command.Args[0], err, hint)}
}

// LookPath returns the file that a command in the working directory would run for a name.
func LookPath(name string, env environ.Env) (string, error) {
	return lookPath(Command{Args: []string{name}, Env: env})
}

// lookPath searches the command's own PATH, where exec.LookPath would search ours.
func lookPath(command Command) (string, error) {
	name := command.Args[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	search, ok := command.Env.Lookup("PATH")
	if !ok {
		search = "/usr/local/bin:/usr/bin:/bin"
	}
	var failure error = unix.ENOENT
	for dir := range strings.SplitSeq(search, ":") {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(inDir(command.Dir, path)); err == nil && !info.IsDir() {
			if unix.Access(inDir(command.Dir, path), unix.X_OK) == nil {
				return path, nil
			}
			failure = unix.EACCES
		}
	}
	return "", failure
}

func inDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func isText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 80)
	n, _ := file.Read(head)
	return !strings.Contains(string(head[:n]), "\x00")
}

// narrowAffinity binds the calling thread, and so its next child, to those of cpus that it already has.
func narrowAffinity(cpus []int) (restore func()) {
	var before, narrowed unix.CPUSet
	if len(cpus) == 0 || unix.SchedGetaffinity(0, &before) != nil {
		return func() {}
	}
	for _, cpu := range cpus {
		if before.IsSet(cpu) {
			narrowed.Set(cpu)
		}
	}
	if narrowed.Count() == 0 || unix.SchedSetaffinity(0, &narrowed) != nil {
		return func() {}
	}
	return func() { _ = unix.SchedSetaffinity(0, &before) }
}
