package proc

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// forkFiles are the files of /proc that show whether a fork is alone in its tree. They are kept
// open, since finding them costs more than reading them, and they are read after every test.
// One that could not be opened is nil, and fails each read.
type forkFiles struct{ threads, children, adopted *os.File }

func openForkFiles(supervisor, pid int) (f forkFiles) {
	f.threads, _ = os.Open(procPath(pid, "task"))
	f.children, _ = os.Open(procPath(pid, "task/"+strconv.Itoa(pid)+"/children"))
	// The kernel gives orphans to a process's first thread.
	f.adopted, _ = os.Open(procPath(supervisor, "task/"+strconv.Itoa(supervisor)+"/children"))
	return f
}

// showAlone reports whether the fork surely has one thread, no child and no sibling. It looks in
// that order because a process passes from each to the next when its parent ends.
func (f forkFiles) showAlone() bool {
	const linksOfOneThread = 3
	info, err := f.threads.Stat()
	return err == nil && info.Sys().(*syscall.Stat_t).Nlink == linksOfOneThread && listsExactly(f.children, 0) && listsExactly(f.adopted, 1)
}

func listsExactly(children *os.File, count int) bool {
	var list [32]byte
	n, err := children.ReadAt(list[:], 0)
	return errors.Is(err, io.EOF) && len(strings.Fields(string(list[:n]))) == count
}

func (f forkFiles) close() { closeAll([]*os.File{f.threads, f.children, f.adopted}) }
