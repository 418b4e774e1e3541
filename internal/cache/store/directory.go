package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"gpushard/internal/base/atomicfile"
)

// directoryStore is a folder laid out as Bazel's --disk_cache.
type directoryStore string

func (s directoryStore) path(area string, digest Digest) string {
	if digest.isBLAKE3() {
		area = filepath.Join("blake3", area)
	}
	return filepath.Join(string(s), area, digest.Hash[:2], digest.Hash)
}

func (s directoryStore) getResult(_ context.Context, action Digest) ([]byte, error) {
	return readEntry(s.path("ac", action), maxResultSize)
}

func (s directoryStore) putResult(_ context.Context, action Digest, result []byte) error {
	return writeEntry(s.path("ac", action), result)
}

func (s directoryStore) getBlob(_ context.Context, blob Digest) ([]byte, error) {
	return readEntry(s.path("cas", blob), blob.Size)
}

func (s directoryStore) putBlob(_ context.Context, blob Digest, data []byte) error {
	return writeEntry(s.path("cas", blob), data)
}

func (s directoryStore) hasBlobs(_ context.Context, blobs []Digest) (bool, error) {
	for _, blob := range blobs {
		if _, err := os.Stat(s.path("cas", blob)); errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err != nil {
			return false, classifyFileError(err)
		}
	}
	return true, nil
}

func (directoryStore) close() {}

func readEntry(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNotFound
	} else if err != nil {
		return nil, classifyFileError(err)
	}
	defer file.Close()
	// Garbage collectors, Bazel's among them, take the modification time as the last use.
	_ = os.Chtimes(path, time.Time{}, time.Now())
	return readAtMost(file, limit)
}

func writeEntry(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return classifyFileError(err)
	}
	return classifyFileError(atomicfile.WriteFile(path, data, 0o666))
}

func classifyFileError(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: %w", errDenied, err)
	}
	return err
}
