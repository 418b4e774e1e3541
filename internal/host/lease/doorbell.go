package lease

import (
	"encoding/binary"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The first word of a ticket's file is a futex, on which its owner sleeps until the grant.
// Unlike inotify it has no per-user limit, and it wakes that one waiter and no other.
const (
	bellSilent = "wait"
	bellRung   = "rung"

	futexWait = 0
	futexWake = 1
)

// doorbell is a ticket's first word, mapped. Only the kernel reads it, so a file cut short gives
// an error where a read of ours would give SIGBUS. It is empty where files cannot be mapped.
type doorbell []byte

func mapDoorbell(fd int) doorbell {
	word, _ := unix.Mmap(fd, 0, len(bellSilent), unix.PROT_READ, unix.MAP_SHARED)
	return word
}

func (b doorbell) close() {
	if len(b) > 0 {
		_ = unix.Munmap(b)
	}
}

// ring wakes the owner of the ticket open as fd.
func ring(fd int) {
	_ = writeAll(fd, []byte(bellRung), 0) // the owner also looks by itself from time to time
	bell := mapDoorbell(fd)
	defer bell.close()
	_ = bell.futex(futexWake, 1, nil)
}

// wait returns when the bell rings, and at the latest after limit.
func (b doorbell) wait(limit time.Duration) {
	timeout := unix.NsecToTimespec(limit.Nanoseconds())
	errno := b.futex(futexWait, binary.NativeEndian.Uint32([]byte(bellSilent)), &timeout)
	if errno != 0 && errno != unix.EAGAIN && errno != unix.ETIMEDOUT && errno != unix.EINTR {
		time.Sleep(limit / 10) // no futex here: poll
	}
}

func (b doorbell) futex(operation uintptr, value uint32, timeout *unix.Timespec) unix.Errno {
	if len(b) == 0 {
		return unix.EFAULT
	}
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b[0])), operation, uintptr(value), uintptr(unsafe.Pointer(timeout)), 0, 0)
	return errno
}
