package proc

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// shelf keeps a file open on behalf of another process, without waking it. The file lies in a
// message that nobody reads, for as long as any process has the socket's receiving end.
type shelf struct {
	mutex              sync.Mutex
	sending, receiving *os.File
}

func newShelf() (*shelf, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot make a socket: %w", err)
	}
	return &shelf{sending: os.NewFile(uintptr(pair[0]), "shelf"), receiving: os.NewFile(uintptr(pair[1]), "shelf")}, nil
}

// put replaces what is on the shelf with file, which may be nil.
func (s *shelf) put(file *os.File) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	_, _, _ = unix.Recvfrom(int(s.receiving.Fd()), make([]byte, 1), unix.MSG_DONTWAIT) // which closes the last file, if there is one
	rights, _ := Rights(file)
	return unix.Sendmsg(int(s.sending.Fd()), []byte{0}, rights, nil, unix.MSG_DONTWAIT)
}

func (s *shelf) close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	closeAll([]*os.File{s.sending, s.receiving})
}
