package jit

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"gpushard/internal/base/console"
)

const (
	// folderMark stands in an archive for the cache folder's own path.
	folderMark = "<gpushard-jit-folder>"
	// maxIndexSize is far above that of a Triton index, which lists about ten files.
	maxIndexSize = 1 << 20
)

// errChanged means that a compiler is still writing, so that a copy might be torn.
var errChanged = errors.New("a file changed while it was read")

// holdsPaths picks out Triton's index of a kernel, which names its files by absolute path.
func holdsPaths(name string) bool { return strings.HasPrefix(path.Base(name), "__grp__") }

// pack writes the entries of a folder as a compressed tar archive.
func pack(ctx context.Context, out io.Writer, folder string, entries listing) error {
	compressed, err := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return err
	}
	defer compressed.Close()
	archive := tar.NewWriter(compressed)
	for _, e := range entries {
		for _, f := range e.files {
			if err := errors.Join(ctx.Err(), packFile(archive, folder, f)); err != nil {
				return err
			}
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func packFile(archive *tar.Writer, folder string, f file) error {
	opened, err := os.Open(filepath.Join(folder, f.path))
	if errors.Is(err, fs.ErrNotExist) {
		return errChanged
	} else if err != nil {
		return err
	}
	defer opened.Close()
	content, size := io.Reader(opened), f.info.Size()
	if holdsPaths(f.path) {
		if content, size, err = replaced(opened, folder, folderMark); err != nil {
			return err
		}
	}
	header := &tar.Header{Name: f.path, Size: size, Mode: int64(f.info.Mode().Perm()), ModTime: f.info.ModTime().Truncate(time.Second)}
	if err = archive.WriteHeader(header); err == nil {
		_, err = io.CopyN(archive, content, size)
	}
	if now, statErr := opened.Stat(); statErr == nil && (now.Size() != f.info.Size() || !now.ModTime().Equal(f.info.ModTime())) {
		return errChanged
	}
	return err
}

func replaced(index io.Reader, from, to string) (io.Reader, int64, error) {
	data, err := io.ReadAll(io.LimitReader(index, maxIndexSize))
	data = bytes.ReplaceAll(data, []byte(from), []byte(to))
	return bytes.NewReader(data), int64(len(data)), err
}

// unpack writes an archive's files into the empty folder staging, as they should read once they are
// moved to folder. It makes only plain files, only inside staging, and at most maxSize bytes of them.
func unpack(ctx context.Context, in io.Reader, staging, folder string, maxSize int64) error {
	root, err := os.OpenRoot(staging)
	if err != nil {
		return err
	}
	defer root.Close()
	plain, err := zstd.NewReader(in, zstd.WithDecoderMaxWindow(128<<20))
	if err != nil {
		return err
	}
	defer plain.Close()
	archive := tar.NewReader(plain)
	for files, left := 0, maxSize; ctx.Err() == nil; files++ {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case header.Typeflag != tar.TypeReg || !filepath.IsLocal(header.Name):
			return fmt.Errorf("%.200q is not a plain file inside the folder", header.Name)
		case header.Size > left || files >= maxFiles:
			return fmt.Errorf("it holds more than %d files or --jit-cache-size, which is %s", maxFiles, console.Size(uint64(maxSize)))
		}
		left -= header.Size
		if err := unpackFile(root, header, archive, folder); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func unpackFile(root *os.Root, header *tar.Header, content io.Reader, folder string) (err error) {
	if holdsPaths(header.Name) {
		if content, _, err = replaced(content, folderMark, folder); err != nil {
			return err
		}
	}
	if err := root.MkdirAll(path.Dir(header.Name), 0o700); err != nil {
		return err
	}
	out, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(header.Mode)&0o100|0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return errors.Join(err, out.Close(), root.Chtimes(header.Name, header.ModTime, header.ModTime))
}

// merge moves into folder whatever of staging it lacks. Each folder appears whole, so that a running
// compiler never meets half of a kernel.
func merge(staging, folder string) error {
	entries, err := os.ReadDir(staging)
	for _, e := range entries {
		from, to := filepath.Join(staging, e.Name()), filepath.Join(folder, e.Name())
		info, absent := os.Lstat(to)
		switch {
		case absent != nil:
			if moveErr := os.Rename(from, to); !errors.Is(moveErr, fs.ErrExist) { // another run was first
				err = errors.Join(err, moveErr)
			}
		case info.IsDir() && e.IsDir():
			err = errors.Join(err, merge(from, to))
		}
	}
	return err
}
