package explain

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"gpushard/internal/base/environ"
)

const (
	diskCacheSizeVariable = "GPUSHARD_DISK_CACHE_GIB"
	defaultDiskCacheSize  = 20 << 30
	// A cache is measured after every build while that is quick. Past that, measuring takes at most
	// one part in restFactor of the time.
	quickTrim  = 100 * time.Millisecond
	restFactor = 100
)

// diskCache is the cache for those who have configured none. gpushard bounds it, because Bazel does
// so only from 7.4 on, and then only in a server that sits idle, which one in CI never does.
type diskCache struct {
	dir   string
	limit uint64
}

func openDiskCache(root string, env environ.Env) (diskCache, error) {
	cache := diskCache{dir: filepath.Join(root, "disk-cache"), limit: defaultDiskCacheSize}
	if text := env.Get(diskCacheSizeVariable); text != "" {
		gib, err := strconv.ParseFloat(text, 64)
		if valid := err == nil && gib > 0 && gib < 1<<30; !valid {
			return cache, fmt.Errorf("%s is a number of GiB above 0, not %q", diskCacheSizeVariable, text)
		}
		cache.limit = uint64(gib * (1 << 30))
	}
	// Outputs and test logs may hold secrets.
	if err := os.MkdirAll(root, 0o777); err != nil {
		return cache, err
	}
	return cache, os.MkdirAll(cache.dir, 0o700)
}

type diskEntry struct {
	path string
	size uint64
	used int64
}

// trim deletes the entries that were used longest ago, until the rest fit.
func (c diskCache) trim() error {
	// This file's modification time is when the next trim is due.
	due, start := c.dir+".trim-due", time.Now()
	if info, err := os.Stat(due); err == nil && info.ModTime().After(start) && info.ModTime().Sub(start) < 24*time.Hour {
		return nil
	}
	entries, total := c.measure()
	rest := time.Since(start)
	slices.SortFunc(entries, func(a, b diskEntry) int { return cmp.Compare(a.used, b.used) })
	for _, entry := range entries {
		if total <= c.limit {
			break
		}
		if err := os.Remove(entry.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		total -= entry.size
	}
	// A cache with little room to spare is measured each time.
	if rest < quickTrim || total > c.limit/2 && rest < 10*quickTrim {
		return nil
	}
	return errors.Join(os.WriteFile(due, nil, 0o666), os.Chtimes(due, start, start.Add(restFactor*rest)))
}

// measure passes over what it cannot read: other builds add and remove entries meanwhile.
func (c diskCache) measure() (entries []diskEntry, total uint64) {
	_ = filepath.WalkDir(c.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil
		}
		info, err := entry.Info()
		// Bazel writes an entry in tmp before it moves it into place.
		if err != nil || filepath.Base(filepath.Dir(path)) == "tmp" && time.Since(info.ModTime()) < time.Hour {
			return nil
		}
		// Bazel 7 marks a hit by the modification time; on 6 only the access time moves.
		used := max(info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Atim.Nano())
		entries, total = append(entries, diskEntry{path, uint64(info.Size()), used}), total+uint64(info.Size())
		return nil
	})
	return entries, total
}
