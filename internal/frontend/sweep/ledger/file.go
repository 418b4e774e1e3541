// Package ledger keeps a sweep's results file: a table that grows by a row at a time, survives
// being killed, and has one writer.
package ledger

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/atomicfile"
)

const maxFileBytes = 4 << 30

// File is a locked results file. It is not safe for concurrent use.
type File struct {
	// Rows are in the file's order, and include those appended.
	Rows []Row
	// Torn reports that the file ended in part of a row, which Prepare drops.
	Torn bool

	file   *os.File
	table  Table
	header string
	length int  // of the whole rows, read or written
	ended  bool // the text up to length ends with a line end
}

// Open locks and reads the results of configurations with these columns. It changes no existing file.
func Open(path string, columns []string) (*File, error) {
	file, err := openLocked(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file, table: NewTable(columns, '\t')}
	if strings.EqualFold(filepath.Ext(path), ".csv") {
		f.table.separator = ','
	}
	if err := f.read(); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func openLocked(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	for {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
		if err != nil {
			return nil, err
		}
		current, err := lock(file)
		if current {
			return file, nil
		}
		_ = file.Close()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
}

// lock reports whether file is now locked and still has its name, which Close may give to another.
func lock(file *os.File) (current bool, err error) {
	held, err := file.Stat()
	switch {
	case err != nil:
		return false, err
	case !held.Mode().IsRegular():
		return false, errors.New("--out must be a regular file, since a sweep reads it to resume")
	case held.Size() > maxFileBytes:
		return false, fmt.Errorf("larger than the limit of %d GiB; choose another --out", maxFileBytes>>30)
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return false, errors.New("another sweep is writing this file; wait for it, or choose another --out")
	} else if err != nil {
		return false, fmt.Errorf("cannot lock it: %w; put --out on a file system that has flock", err)
	}
	named, err := os.Stat(file.Name())
	return err == nil && os.SameFile(held, named), err
}

func (f *File) read() error {
	var buffer strings.Builder
	if info, err := f.file.Stat(); err == nil {
		buffer.Grow(int(info.Size()))
	}
	if _, err := io.Copy(&buffer, f.file); err != nil {
		return err
	}
	text := buffer.String()
	found, err := f.table.parse(text)
	f.Rows, f.header, f.length = found.rows, found.header, found.length
	f.Torn, f.ended = found.length < len(text), strings.HasSuffix(text[:found.length], "\n")
	return err
}

// Prepare makes the file ready for Append: it drops a torn row, and writes the header if there is none.
func (f *File) Prepare() error {
	if f.Torn {
		if err := f.file.Truncate(int64(f.length)); err != nil {
			return err
		}
	}
	if f.header == "" {
		f.header = f.table.Header()
		return f.write(f.header)
	}
	if !f.ended {
		return f.write("\n")
	}
	return nil
}

func (f *File) write(text string) error {
	_, err := f.file.WriteString(text)
	if err == nil {
		f.length += len(text)
	}
	return err
}

// checkUntouched notices an editor's save or a `git clean`, after which rows would go to a file
// that has no name.
func (f *File) checkUntouched() error {
	held, err := f.file.Stat()
	if err != nil {
		return err
	}
	if named, err := os.Stat(f.file.Name()); err != nil || !os.SameFile(held, named) || held.Size() < int64(f.length) {
		return fmt.Errorf("%s was moved, replaced or cut short while the sweep ran; run the same command again to resume from what it holds", f.file.Name())
	}
	return nil
}

// Append writes rows with one system call, so that they outlive the process. After an error the
// file may end in a torn row, and nothing more may be appended.
func (f *File) Append(rows ...Row) error {
	var text strings.Builder
	for i := range rows {
		rows[i].text = f.table.Line(rows[i])
		text.WriteString(rows[i].text)
	}
	if err := f.checkUntouched(); err != nil {
		return err
	}
	if err := f.write(text.String()); err != nil {
		return err
	}
	f.Rows = append(f.Rows, rows...)
	return nil
}

// Close removes the rows with the given indices, and lets another sweep have the file. A row that
// was run again stays until now so that no kill, at any moment, leaves the file with neither.
func (f *File) Close(replaced map[int]bool) error {
	var err error
	if len(replaced) > 0 && f.checkUntouched() == nil {
		err = f.rewriteWithout(replaced)
	}
	return errors.Join(err, f.file.Close())
}

func (f *File) rewriteWithout(replaced map[int]bool) error {
	path, err := filepath.EvalSymlinks(f.file.Name())
	if err != nil {
		return err
	}
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	err = atomicfile.Write(path, info.Mode().Perm(), func(w io.Writer) error {
		fmt.Fprintln(w, strings.TrimSuffix(f.header, "\n"))
		for i, row := range f.Rows {
			if !replaced[i] {
				fmt.Fprintln(w, strings.TrimSuffix(row.text, "\n"))
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return os.Chmod(path, info.Mode().Perm()) // the umask must not narrow a shared file
}
