package proc

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// Poll reports whether one of poll(2)'s events holds for a file or a connection, without waiting.
func Poll(file syscall.Conn, events int16) (holds bool, err error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return false, err
	}
	var ready int
	if err := raw.Control(func(fd uintptr) { ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0) }); err != nil {
		return false, err
	}
	return ready > 0, err
}
