package jit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	runsFolder    = "runs"
	classesFolder = "classes"

	// digestLifetime ends the memory of a compiler's digest, which then costs one more reading.
	digestLifetime = 30 * 24 * time.Hour
)

// trim cuts the folders in use to their size, and drops others, the longest unused first, until
// all together fit in one such size for each kind of cache. No other run may be going.
func (c *Cache) trim(inUse []string) error {
	var err error
	for _, name := range inUse {
		folder := filepath.Join(c.Class, name)
		entries, listErr := list(folder)
		_, dropped := entries.split(c.options.MaxSize)
		for _, e := range dropped {
			err = errors.Join(err, os.RemoveAll(filepath.Join(folder, e.name)))
		}
		_ = os.Chtimes(folder, time.Time{}, time.Now()) // a test may have removed it
		err = errors.Join(err, listErr)
	}
	left := c.options.MaxSize * int64(len(c.Variables))
	for _, folder := range newestFirst(c.Root, classesFolder+"/*/*") {
		if !folder.info.IsDir() {
			continue
		}
		entries, _ := list(folder.path)
		used := filepath.Dir(folder.path) == c.Class && slices.Contains(inUse, folder.info.Name())
		if left -= entries.size(); len(entries) == 0 || left < 0 && !used {
			err = errors.Join(err, os.RemoveAll(folder.path), os.RemoveAll(folder.path+stampSuffix))
		}
	}
	for _, digest := range newestFirst(c.Digests, "*") {
		if time.Since(digest.info.ModTime()) > digestLifetime {
			err = errors.Join(err, os.Remove(digest.path))
		}
	}
	return errors.Join(err, os.RemoveAll(filepath.Join(c.Root, runsFolder))) // with those of runs that were killed
}

// newestFirst returns what matches a pattern under dir, by absolute path.
func newestFirst(dir, pattern string) (found []file) {
	names, _ := fs.Glob(os.DirFS(dir), pattern) // the patterns are well formed
	for _, name := range names {
		if info, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			found = append(found, file{filepath.Join(dir, name), info})
		}
	}
	slices.SortFunc(found, func(a, b file) int { return b.info.ModTime().Compare(a.info.ModTime()) })
	return found
}
