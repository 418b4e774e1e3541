package lease

import (
	"context"
	"encoding/json"
	"fmt"

	"golang.org/x/sys/unix"
)

// Record is a small JSON file in the lease directory, through which the host's processes share
// what they have seen. Any user can write it, so its content may steer scheduling and nothing else.
// A damaged one reads as empty.
type Record[T any] struct {
	// Name holds no slash. A new format takes a new Version, and so a file of its own.
	Name    string
	Version int
}

func (r Record[T]) file() string { return fmt.Sprintf("gpushard.%s.v%d", r.Name, r.Version) }

// Read returns the record's value.
func (r Record[T]) Read(d Dir) (value T, err error) {
	fd, err := d.open()
	if err != nil {
		return value, err
	}
	defer unix.Close(fd)
	return r.read(fd), nil
}

// Edit changes the record with the directory's mutex held.
func (r Record[T]) Edit(ctx context.Context, d Dir, edit func(*T)) error {
	s, err := d.lock(ctx, "editing "+r.Name)
	if err != nil {
		return err
	}
	defer s.unlock()
	value := r.read(s.fd)
	edit(&value)
	return r.write(s, value)
}

// Remove deletes the record.
func (r Record[T]) Remove(d Dir) {
	if fd, err := d.open(); err == nil {
		discard(fd, r.file())
		_ = unix.Close(fd)
	}
}

func (r Record[T]) read(dir int) T {
	var value, empty T
	if data := readFile(dir, r.file()); len(data) == 0 || json.Unmarshal(data, &value) != nil {
		return empty
	}
	return value
}

// write replaces the file by rename, since readers do not take the mutex.
func (r Record[T]) write(s *session, value T) error {
	const temporary = "gpushard.new"
	data := jsonLine(value)
	if len(data) > maxFileSize {
		return fmt.Errorf("%s in %s would pass the limit of 4 MiB", r.file(), s.dir.Path)
	}
	discard(s.fd, temporary)
	fd, err := createShared(s.fd, temporary)
	if err != nil {
		return s.dir.explain(err)
	}
	defer unix.Close(fd)
	if err = writeAll(fd, data, 0); err == nil && unix.Renameat(s.fd, temporary, s.fd, r.file()) != nil {
		discard(s.fd, r.file()) // a folder was put in its place
		err = unix.Renameat(s.fd, temporary, s.fd, r.file())
	}
	if err != nil {
		discard(s.fd, temporary)
		return s.dir.explain(err)
	}
	return nil
}
