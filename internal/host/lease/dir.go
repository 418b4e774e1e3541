package lease

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/console"
)

// Dir is a lease directory. It is made when first used, and is safe for concurrent use.
type Dir struct {
	Path string
	// Notify, if set, is told when the directory's mutex has been held for suspiciously long.
	Notify func(message string)
}

// open returns a new descriptor for the directory. The path is resolved each time, so callers
// meet again after someone has deleted it.
func (d Dir) open() (int, error) {
	const flags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC
	path := filepath.Clean(d.Path)
	fd, err := unix.Open(path, flags|unix.O_NOFOLLOW, 0)
	if errors.Is(err, unix.ENOENT) {
		if err = create(path); err == nil {
			fd, err = unix.Open(path, flags|unix.O_NOFOLLOW, 0)
		}
	}
	var link unix.Stat_t
	if err != nil && unix.Lstat(path, &link) == nil && link.Mode&unix.S_IFMT == unix.S_IFLNK {
		if link.Uid != 0 && int(link.Uid) != os.Geteuid() {
			return -1, fmt.Errorf("the lease directory %s is a symbolic link made by user %d, which is not followed; "+
				"have it removed, or give every caller another --lease-dir", d.Path, link.Uid)
		}
		fd, err = unix.Open(path, flags, 0)
	}
	if err != nil {
		return -1, d.explain(err)
	}
	return fd, nil
}

// create makes the directory under another name first, so nobody meets it before it is open to all.
func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	temporary := path + "." + randomID()
	if err := unix.Mkdir(temporary, 0o700); err != nil {
		return err
	}
	defer func() { _ = unix.Rmdir(temporary) }()
	fd, err := unix.Open(temporary, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Fchmod(fd, 0o777); err != nil {
		return err
	}
	err = unix.Renameat2(unix.AT_FDCWD, temporary, unix.AT_FDCWD, path, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) {
		err = unix.Rename(temporary, path) // the file system lacks the flag
	}
	if errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOTEMPTY) {
		return nil
	}
	return err
}

// explain adds the fix to an error of the file system.
func (d Dir) explain(err error) error {
	fix := "give every caller another --lease-dir"
	switch {
	case errors.Is(err, unix.EROFS):
		fix = fmt.Sprintf("in Bazel's sandbox add --sandbox_writable_path=%s, in a container mount it read-write, or %s", d.Path, fix)
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.EPERM):
		fix = fmt.Sprintf("have its owner run 'mkdir -p %[1]s && chmod 777 %[1]s', or %s", d.Path, fix)
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		fix = "free some space on its file system, or " + fix
	}
	return fmt.Errorf("cannot write to the lease directory %s: %w; %s", d.Path, err, fix)
}

// Check makes the directory if need be, and reports whether the caller can take leases in it.
func (d Dir) Check() error {
	fd, err := d.open()
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	name := "gpushard.probe-" + randomID()
	file, err := createShared(fd, name)
	if err == nil {
		err = writeAll(file, []byte{0}, 0)
		_ = unix.Close(file)
		_ = unix.Unlinkat(fd, name, 0)
	}
	if err != nil {
		return d.explain(err)
	}
	return nil
}

// Token identifies the directory itself, whatever path it is mounted at, until the host restarts.
// A front end hands it to its wrappers, which call CheckToken.
func (d Dir) Token() (string, error) {
	fd, err := d.open()
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return "", d.explain(err)
	}
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, the token is just stricter
	return fmt.Sprintf("%s/%x:%x", strings.TrimSpace(string(boot)), stat.Dev, stat.Ino), nil
}

// CheckToken fails if the caller sees another directory at the path than the token's maker did.
// A token from before a restart proves nothing either way, and passes.
func (d Dir) CheckToken(token string) error {
	own, err := d.Token()
	if err != nil {
		return err
	}
	ownBoot, ownInode, _ := strings.Cut(own, "/")
	boot, inode, _ := strings.Cut(token, "/")
	if inode == ownInode || boot != ownBoot && boot != "" && ownBoot != "" {
		return nil
	}
	return fmt.Errorf("the lease directory %[1]s is private to this test's sandbox, so its leases would exclude nobody; "+
		"remove any --sandbox_tmpfs_path that covers it, or add --sandbox_add_mount_pair=%[1]s --sandbox_writable_path=%[1]s "+
		"(if the directory was deleted since 'gpushard bazelrc' ran, run that again)", console.Printable(d.Path))
}

func randomID() string { return fmt.Sprintf("%016x", rand.Uint64()) }
