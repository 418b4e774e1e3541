package lease

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// mutexPatience is how long a caller that is leaving waits for the mutex.
const mutexPatience = time.Second

// Lease is a granted request. It lasts until Release, or until every process that has its File is gone.
type Lease struct {
	dir    Dir
	ticket *Ticket
	// request is the part of the ticket's file that the owner writes.
	request []byte

	mu sync.Mutex
	// files ends with the ticket's file. Earlier ones were deleted from under it.
	files     []*os.File
	stopGuard func()
}

// ID names the lease to requests made inside it.
func (l *Lease) ID() string { return l.ticket.ID }

// GPUs returns the IDs of the granted GPUs, in the pool's order.
func (l *Lease) GPUs() []string { return l.ticket.Grant.GPUs }

// File is the locked file, for the test to inherit. The lease closes it.
func (l *Lease) File() *os.File {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.files[len(l.files)-1]
}

// Release ends the lease, whoever still has its file, and hands its GPUs to those waiting.
func (l *Lease) Release() { l.leave(true) }

// Abandon leaves the lease to the processes that still have its file, as if the caller had died.
// Release does nothing after it.
func (l *Lease) Abandon() { l.leave(false) }

func (l *Lease) leave(end bool) {
	if l.stopGuard != nil {
		l.stopGuard()
	}
	if len(l.files) == 0 {
		return
	}
	if end {
		_ = unix.Unlink(l.path()) // if this fails, the next reader finds it unlocked and clears it
	}
	for _, file := range l.files {
		if end {
			_ = unix.Flock(int(file.Fd()), unix.LOCK_UN)
		}
		_ = file.Close()
	}
	l.files = nil

	ctx, cancel := context.WithTimeout(context.Background(), mutexPatience)
	defer cancel()
	// On any failure from here on, waiters find the room at their next check.
	if s, err := l.dir.lock(ctx, l.ticket.Name); err == nil {
		defer s.unlock()
		if !readState(s.fd).NobodyWaits {
			_, _ = s.settle()
		}
	}
}

func (l *Lease) path() string { return filepath.Join(l.dir.Path, l.ticket.ID+ticketSuffix) }

// write puts the ticket in its file, and makes and locks that file if it is not in place.
func (l *Lease) write(s *session) error {
	if _, ok := l.inPlace(); !ok {
		name := l.ticket.ID + ticketSuffix
		discard(s.fd, name)
		fd, err := createShared(s.fd, name)
		if err != nil {
			return l.dir.explain(err)
		}
		l.mu.Lock()
		l.files = append(l.files, os.NewFile(uintptr(fd), name))
		l.mu.Unlock()
		if err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
			return l.dir.explain(err)
		}
	}
	content := l.request
	if l.ticket.Grant != nil {
		content = slices.Concat(content, jsonLine(l.ticket.Grant))
	}
	fd := int(l.File().Fd())
	err := unix.Fchmod(fd, 0o666)
	if err == nil {
		err = overwrite(fd, content)
	}
	if err != nil {
		return l.dir.explain(err)
	}
	return nil
}

// inPlace reports whether the ticket's name still leads to the owner's file.
func (l *Lease) inPlace() (own unix.Stat_t, ok bool) {
	var named unix.Stat_t
	ok = len(l.files) > 0 && unix.Fstat(int(l.File().Fd()), &own) == nil && unix.Lstat(l.path(), &named) == nil &&
		own.Dev == named.Dev && own.Ino == named.Ino && own.Nlink == 1
	return own, ok
}

// readBack returns the grant in the ticket's file, and whether the file is as it should be.
func (l *Lease) readBack() (grant *Grant, intact bool) {
	stat, ok := l.inPlace()
	if !ok || stat.Mode != sharedMode {
		return nil, false
	}
	data := readAll(int(l.File().Fd()), stat.Size)
	read, _, err := decodeTicket(l.ticket.ID, data, pools{})
	if err != nil || !bytes.HasPrefix(data[len(bellSilent):], l.request[len(bellSilent):]) {
		return nil, false
	}
	switch {
	case l.ticket.Grant != nil:
		ok = read.Grant != nil && slices.Equal(read.Grant.GPUs, l.ticket.Grant.GPUs)
	case read.Grant == nil:
		ok = bytes.HasPrefix(data, []byte(bellSilent))
	default:
		// Any user can write a grant, but none can send the test outside its own pool.
		ok = !slices.ContainsFunc(read.Grant.GPUs, func(id string) bool { return !l.inPool(id) }) &&
			len(slices.Compact(slices.Sorted(slices.Values(read.Grant.GPUs)))) == len(read.Grant.GPUs)
	}
	if !ok {
		return nil, false
	}
	return read.Grant, true
}

// repairAndSettle rewrites the ticket from memory if it is damaged, then goes through the queue.
func (l *Lease) repairAndSettle(ctx context.Context) (*queue, error) {
	s, err := l.dir.lock(ctx, l.ticket.Name)
	if err != nil {
		return nil, err
	}
	defer s.unlock()
	if _, intact := l.readBack(); !intact {
		if err := l.write(s); err != nil {
			return nil, err
		}
	}
	q, err := s.settle()
	if l.ticket.Grant == nil {
		l.ticket.Grant, _ = l.readBack()
	}
	return q, err
}

// guard keeps a holder's ticket in repair until Release.
func (l *Lease) guard() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	start := time.AfterFunc(checkEvery, func() {
		defer close(done)
		for ctx.Err() == nil {
			if _, intact := l.readBack(); !intact {
				_, _ = l.repairAndSettle(ctx) // tried again at the next check
			}
			select {
			case <-ctx.Done():
			case <-time.After(checkEvery):
			}
		}
	})
	l.stopGuard = sync.OnceFunc(func() {
		cancel()
		if !start.Stop() {
			<-done
		}
	})
}
