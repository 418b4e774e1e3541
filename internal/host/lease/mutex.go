package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/console"
)

const (
	holderFile = "gpushard.mutex-holder"
	// stuckAfter is how long the mutex can be held before waiters name its holder.
	stuckAfter = 5 * time.Second
)

// session is the directory with its mutex held. The mutex is a lock on the directory itself,
// which unlike a file in it cannot be deleted or replaced on its own.
type session struct {
	dir  Dir
	fd   int
	note int // holderFile, or -1
}

// lock takes the mutex on behalf of who.
func (d Dir) lock(ctx context.Context, who string) (*session, error) {
	fd, err := d.open()
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		if err := d.awaitMutex(ctx, fd); err != nil {
			return nil, err
		}
	}
	s := &session{dir: d, fd: fd}
	if s.note, err = openOrReplace(fd, holderFile); err == nil {
		_ = overwrite(s.note, fmt.Appendf(nil, "process %d of user %d (%s)", os.Getpid(), os.Geteuid(), who))
	}
	return s, nil
}

func (s *session) unlock() {
	if s.note >= 0 {
		_ = writeAll(s.note, []byte{0}, 0) // blanks the note and keeps its page, for when the disk is full
		_ = unix.Close(s.note)
	}
	unlockAndClose(s.fd)
}

// unlockAndClose does not leave the lock to close, since a child between fork and exec shares it.
func unlockAndClose(fd int) {
	_ = unix.Flock(fd, unix.LOCK_UN)
	_ = unix.Close(fd)
}

// awaitMutex blocks until fd is locked. On an error it takes care of closing fd.
func (d Dir) awaitMutex(ctx context.Context, fd int) error {
	locked := make(chan error, 1)
	go func() {
		err := unix.Flock(fd, unix.LOCK_EX)
		for errors.Is(err, unix.EINTR) {
			err = unix.Flock(fd, unix.LOCK_EX)
		}
		locked <- err
	}()
	stuck := time.NewTimer(stuckAfter)
	defer stuck.Stop()
	for {
		select {
		case err := <-locked:
			if err != nil {
				_ = unix.Close(fd)
				return d.explain(err)
			}
			return nil
		case <-stuck.C:
			if d.Notify != nil {
				d.Notify(fmt.Sprintf("waiting for the lock on %s, which %s holds; if that process is stopped, continue it (kill -CONT) or kill it",
					d.Path, cmp.Or(mutexHolder(fd), "another process (see lslocks)")))
			}
		case <-ctx.Done():
			go func() { // a blocked flock cannot be called off
				<-locked
				unlockAndClose(fd)
			}()
			return context.Cause(ctx)
		}
	}
}

func mutexHolder(dir int) string {
	fd, size, err := openShared(dir, holderFile)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	return console.Printable(unix.ByteSliceToString(readAll(fd, min(size, 512))))
}
