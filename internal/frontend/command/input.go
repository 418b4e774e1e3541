package command

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// input gives each attempt the same stdin, where that can be done. A file is rewound. A command that
// has read from a pipe is not retried, because its input cannot be replayed. An idle pipe, as CI
// systems leave open, does not stand in the way.
type input struct {
	file *os.File
	// neverWritten means that the pipe needs no watching. Bazel may close its empty pipe late, which would look like a write.
	neverWritten bool
	used         bool
	// start is where a file stood at the first attempt, and -1 for what cannot seek.
	start int64
	// waiting is how many bytes a pipe or socket held then.
	waiting int
	// written gets a signal when something is sent down it later.
	written chan os.Signal
}

func (i *input) repeatable() bool {
	return i.written == nil || len(i.written) == 0 && i.bytesWaiting() == i.waiting
}

// prepare is called before each attempt.
func (i *input) prepare() (err error) {
	switch {
	case !i.used:
		i.used = true
		if i.start, err = i.file.Seek(0, io.SeekCurrent); err != nil {
			i.start = -1
			i.watch()
		}
		return nil
	case !i.repeatable():
		return errors.New("a workaround runs this test's cases in groups, which cannot all read the same pipe; redirect its input from a file, or from /dev/null")
	case i.start >= 0:
		_, err = i.file.Seek(i.start, io.SeekStart)
	}
	return err
}

// watch asks for a signal at the next write, since the test may read the data before we could see
// it. The pipe is opened anew for that, so that the flags which the test shares stay as they are.
func (i *input) watch() {
	if i.file == nil || term.IsTerminal(int(i.file.Fd())) {
		return
	}
	i.written = make(chan os.Signal, 1)
	defer func() { i.waiting = i.bytesWaiting() }()
	if i.neverWritten {
		return
	}
	if fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(int(i.file.Fd())), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
		heard := make(chan os.Signal, 1)
		signal.Notify(heard, syscall.SIGIO)
		signal.Notify(i.written, syscall.SIGIO)
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETOWN, os.Getpid())
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK|unix.O_ASYNC)
		go func() {
			<-heard
			_ = unix.Close(fd) // or a long stream would cost a signal for each write
		}()
	}
}

func (i *input) bytesWaiting() int {
	waiting, _ := unix.IoctlGetUint32(int(i.file.Fd()), unix.TIOCINQ)
	return int(waiting)
}
