package gpu

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/atomicfile"
)

const (
	nvidiaCacheFormat = 1
	// nvidiaCacheLife bounds how long a change that the key cannot see goes unnoticed.
	nvidiaCacheLife = time.Minute
	// maxNVIDIACache is far above the size for 16 cards of 7 instances.
	maxNVIDIACache = 1 << 20
)

// nvidiaCache keeps NVML's answers for one user and one view of the devices. It is in /dev/shm
// because that is the one place that Bazel's sandboxes share and may write.
type nvidiaCache struct{ path, key string }

type nvidiaCacheFile struct {
	FormatVersion int `json:"format_version"`
	// Format is the same, under the name that earlier releases read.
	Format int        `json:"format"`
	Key    string     `json:"key"`
	Host   nvidiaHost `json:"host"`
}

func (s system) nvidiaCache(library string) nvidiaCache {
	key := s.nvidiaKey(library)
	// Containers that share /dev/shm have different keys, and must not evict each other.
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, key)
	return nvidiaCache{fmt.Sprintf("%s/dev/shm/gpushard-nvml-%d-%016x", s, os.Geteuid(), hash.Sum64()), key}
}

// nvidiaKey describes, without NVML, all that changes its answers: the boot, the driver, the
// devices that this process may open, and the MIG instances.
func (s system) nvidiaKey(library string) string {
	boot, _ := s.read("/proc/sys/kernel/random/boot_id")
	driver, _ := s.read(nvidiaProc + "/version")
	parts := []string{library, boot, driver}
	for _, pattern := range []string{"/dev/nvidia*", "/dev/nvidia-caps/*"} {
		for _, path := range s.glob(pattern) {
			var stat unix.Stat_t
			_ = unix.Stat(path, &stat)
			// The kernel applies the device cgroup to access too, and opening a card can wake it. NVML does the opening.
			parts = append(parts, fmt.Sprint(path, " ", stat.Rdev, " ", unix.Access(path, unix.R_OK) == nil, " ", unix.Access(path, unix.W_OK) == nil))
		}
	}
	parts = append(parts, s.glob(nvidiaProc+"/gpus/*")...)
	parts = append(parts, s.glob(nvidiaProc+"/capabilities/gpu*/mig/gi*/ci*")...)
	return strings.Join(parts, "\n")
}

func (s system) glob(pattern string) []string {
	paths, _ := filepath.Glob(string(s) + pattern)
	return paths
}

func (c nvidiaCache) load() (nvidiaHost, bool) {
	// O_NONBLOCK keeps a pipe that someone left under this name from hanging the open.
	file, err := os.OpenFile(c.path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nvidiaHost{}, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !isPrivate(info) || time.Since(info.ModTime()).Abs() > nvidiaCacheLife {
		return nvidiaHost{}, false
	}
	var stored nvidiaCacheFile
	err = json.NewDecoder(io.LimitReader(file, maxNVIDIACache)).Decode(&stored)
	return stored.Host, err == nil && stored.Format == nvidiaCacheFormat && stored.Key == c.key
}

// isPrivate reports whether only this user can have written a file, or given it its name.
func isPrivate(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Mode().IsRegular() && info.Mode().Perm()&0o077 == 0 && int(stat.Uid) == os.Geteuid() && stat.Nlink == 1
}

// store replaces whatever has the name, and never writes through it. A failure only costs time.
func (c nvidiaCache) store(host nvidiaHost) {
	if data, err := json.Marshal(nvidiaCacheFile{nvidiaCacheFormat, nvidiaCacheFormat, c.key, host}); err == nil {
		_ = atomicfile.WriteFile(c.path, data, 0o600)
	}
}
