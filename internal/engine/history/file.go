package history

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/atomicfile"
)

// lockPatience bounds the wait for another run's Save, which may be stopped while it holds the lock.
const lockPatience = 5 * time.Second

// Load reads a history file. The timings are never nil, and are empty on an error.
// A missing file gives an error that matches fs.ErrNotExist.
func Load(path string) (Timings, error) {
	file, err := os.Open(path)
	if err != nil {
		return Timings{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return Timings{}, err
	}
	timings, err := Decode(data)
	if err != nil {
		return timings, fmt.Errorf("%s: %w", path, err)
	}
	return timings, nil
}

// loadRegular is Load for a history that nobody is feeding, where a named pipe would block for ever.
func loadRegular(path string) (Timings, error) {
	if err := refuseSpecial(path); err != nil {
		return Timings{}, err
	}
	return Load(path)
}

func refuseSpecial(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s: not a regular file", path)
	}
	return nil
}

// Save merges timings into a history file, which it makes if need be, and returns what the file
// then holds. Concurrent runs lose none of each other's measurements. A damaged file is replaced,
// and kept with .damaged added to its name.
func Save(path string, timings Timings) (Timings, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := refuseSpecial(path); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	lock, err := lockFile(path + ".lock")
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	merged, err := Load(path)
	if _, newer := errors.AsType[VersionError](err); newer || errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		// It may be no history at all, but another file that was named by mistake.
		if err := os.Rename(path, path+".damaged"); err != nil {
			return nil, err
		}
	}
	merged.Merge(timings)
	return merged, atomicfile.WriteFile(path, merged.Encode(), 0o666)
}

// lockFile locks a file beside the history, since each Save replaces the history itself.
func lockFile(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if errors.Is(err, fs.ErrPermission) {
		// Another user's lock file. Only NFS needs it open for writing.
		if readable, readErr := os.Open(path); readErr == nil {
			file, err = readable, nil
		}
	}
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(lockPatience); ; time.Sleep(5 * time.Millisecond) {
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || time.Now().After(deadline) {
			_ = file.Close()
			return nil, fmt.Errorf("cannot lock %s: %w", path, err)
		}
	}
}
