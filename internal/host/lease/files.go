package lease

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// maxFileSize bounds what is read from a file that any user can write.
const maxFileSize = 4 << 20

const sharedMode = unix.S_IFREG | 0o666

var errForeign = errors.New("not a file of gpushard's")

// openShared opens a file only if anyone could have written to it anyway, so that nothing planted
// in the directory can turn the caller's rights against another file.
func openShared(dir int, name string) (fd int, size int64, err error) {
	fd, err = unix.Openat(dir, name, unix.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		for _, planted := range []error{unix.ELOOP, unix.EISDIR, unix.ENXIO, unix.EACCES, unix.EPERM, unix.ETXTBSY} {
			if errors.Is(err, planted) {
				return -1, 0, errForeign
			}
		}
		return -1, 0, err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(fd, &stat); err == nil && (stat.Mode != sharedMode || stat.Nlink > 1) {
		err = errForeign
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, 0, err
	}
	return fd, stat.Size, nil
}

// createShared makes a new file that every user can write, whatever the umask.
func createShared(dir int, name string) (int, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o666)
	if err != nil {
		return -1, err
	}
	if err := unix.Fchmod(fd, 0o666); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// openOrReplace opens a shared file, and makes it anew if it is missing or foreign.
func openOrReplace(dir int, name string) (int, error) {
	if fd, _, err := openShared(dir, name); err == nil {
		return fd, nil
	}
	discard(dir, name)
	return createShared(dir, name)
}

// discard takes a name out of use, whatever it is. A folder that has content is only moved aside.
func discard(dir int, name string) {
	if errors.Is(unix.Unlinkat(dir, name, 0), unix.EISDIR) && unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) != nil {
		_ = unix.Renameat(dir, name, dir, "gpushard.discarded-"+randomID())
	}
}

// readAll returns a file's content, or nothing if it is unreadable or too large.
func readAll(fd int, size int64) []byte {
	if size > maxFileSize {
		return nil
	}
	data := make([]byte, size)
	n, err := unix.Pread(fd, data, 0)
	if err != nil {
		return nil
	}
	return data[:n]
}

func writeAll(fd int, data []byte, offset int64) error {
	for len(data) > 0 {
		n, err := unix.Pwrite(fd, data, offset)
		if err != nil {
			return err
		}
		if n == 0 {
			return io.ErrShortWrite
		}
		data, offset = data[n:], offset+int64(n)
	}
	return nil
}

// overwrite replaces a file's content in place.
func overwrite(fd int, data []byte) error {
	if err := writeAll(fd, data, 0); err != nil {
		return err
	}
	return unix.Ftruncate(fd, int64(len(data)))
}
