package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"

	"gpushard/internal/base/atomicfile"
)

// directoryBackend is a folder laid out as Bazel's --disk_cache.
type directoryBackend string

func (d directoryBackend) path(area string, digest Digest) string {
	if digest.isBLAKE3() {
		area = filepath.Join("blake3", area)
	}
	return filepath.Join(string(d), area, digest.Hash[:2], digest.Hash)
}

func (d directoryBackend) getResult(_ context.Context, action Digest) (*remote.ActionResult, error) {
	file, err := openEntry(d.path("ac", action))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readResult(file)
}

func (d directoryBackend) putResult(_ context.Context, action Digest, result *remote.ActionResult) error {
	return writeEntry(d.path("ac", action), func(out io.Writer) error {
		data, err := proto.Marshal(result)
		_, _ = out.Write(data) // atomicfile reports a failed write
		return err
	})
}

func (d directoryBackend) readBlob(_ context.Context, blob Digest, out io.Writer) error {
	file, err := openEntry(d.path("cas", blob))
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(out, file)
	return err
}

func (d directoryBackend) writeBlob(_ context.Context, blob Digest, content io.ReaderAt) error {
	return writeEntry(d.path("cas", blob), func(out io.Writer) error {
		_, err := io.Copy(out, io.NewSectionReader(content, 0, blob.Size))
		return err
	})
}

func (d directoryBackend) hasBlobs(_ context.Context, blobs []Digest) (bool, error) {
	for _, blob := range blobs {
		if _, err := os.Stat(d.path("cas", blob)); errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err != nil {
			return false, classifyFileError(err)
		}
	}
	return true, nil
}

func (directoryBackend) capabilities(context.Context) (*remote.CacheCapabilities, error) {
	return nil, nil
}

func (directoryBackend) close() {}

func openEntry(path string) (*os.File, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotFound
	} else if err != nil {
		return nil, classifyFileError(err)
	}
	// Garbage collectors, Bazel's among them, take the modification time as the last use.
	_ = os.Chtimes(path, time.Time{}, time.Now())
	return file, nil
}

func writeEntry(path string, fill func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return classifyFileError(err)
	}
	return classifyFileError(atomicfile.Write(path, 0o666, fill))
}

func classifyFileError(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: %w", errDenied, err)
	}
	return err
}
