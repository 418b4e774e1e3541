package usage

import (
	"encoding/binary"
	"errors"
	"sync"

	"golang.org/x/sys/unix"
)

// openLog follows every open and close of the GPUs' device nodes. It cannot tell whose they are,
// but a use that two samples both miss must be an open and then a close between them. So when
// there is no such pair, a tree that was never seen with a GPU open had none. A nil log knows nothing.
type openLog struct {
	mutex sync.Mutex
	fd    int
	// events counts what has been read. lastOpen is the number of the latest open, and lastClosedOpen
	// that of the latest open which a close has followed.
	events, lastOpen, lastClosedOpen uint64
	// broken means that a node was replaced, so that its events no longer come.
	broken, closed bool
}

// watchOpens returns nil if any node cannot be watched, as when the user has used up their inotify instances.
func watchOpens(nodes []string) *openLog {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	}
	watched := 0
	for _, node := range nodes {
		if _, err := unix.InotifyAddWatch(fd, node, unix.IN_OPEN|unix.IN_CLOSE); err == nil {
			watched++
		} else if !errors.Is(err, unix.ENOENT) {
			watched = 0
			break
		}
	}
	if watched == 0 {
		_ = unix.Close(fd)
		return nil
	}
	return &openLog{fd: fd}
}

// position returns the number of the latest event.
func (l *openLog) position() uint64 {
	if l == nil {
		return 0
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.catchUp()
	return l.events
}

func (l *openLog) openedAndClosedSince(position uint64) bool {
	if l == nil {
		return true
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.catchUp()
	return l.broken || l.lastClosedOpen > position
}

func (l *openLog) catchUp() {
	var buffer [256 * unix.SizeofInotifyEvent]byte
	for !l.broken {
		n, _ := unix.Read(l.fd, buffer[:])
		if n <= 0 {
			return
		}
		// An event on a watched file has no name after it, so all are of one size.
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			l.events++
			switch mask := binary.NativeEndian.Uint32(buffer[at+4:]); {
			case mask&unix.IN_OPEN != 0:
				l.lastOpen = l.events
			case mask&unix.IN_CLOSE != 0:
				l.lastClosedOpen = l.lastOpen
			case mask&unix.IN_Q_OVERFLOW != 0:
				l.lastOpen, l.lastClosedOpen = l.events, l.events
			default:
				l.broken = true
			}
		}
	}
}

func (l *openLog) close() {
	if l == nil {
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.closed {
		return
	}
	l.broken, l.closed = true, true
	go unix.Close(l.fd) //nolint:errcheck // the kernel takes milliseconds over it, and nothing depends on the result
}
