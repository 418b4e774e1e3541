package history

import (
	"encoding/binary"
	"hash/fnv"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/environ"
)

// The file is a hash table of fixed slots, each a test's hash and its duration in nanoseconds. A
// test that lands in another's slot takes it over.
const (
	lastPassFile  = "run-durations.v1"
	lastPassSlots = 1 << 16
	lastPassSize  = 16
)

// LastPass is how long one test took when it last passed. It serves a wrapper, which runs a single
// test and cannot afford to load and save a whole history. Its failures only cost that knowledge.
type LastPass struct {
	path string
	hash uint64
}

// LastPassOf returns the entry of a test that is run from the working directory.
func LastPassOf(env environ.Env, test string) LastPass {
	dir, err := env.CacheDir()
	if err != nil {
		return LastPass{}
	}
	project, _ := os.Getwd()
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(project + "\x00" + test))
	return LastPass{filepath.Join(dir, lastPassFile), hash.Sum64()}
}

func (p LastPass) offset() int64 { return int64(p.hash % lastPassSlots * lastPassSize) }

// Duration returns 0 if the test is unknown.
func (p LastPass) Duration() time.Duration {
	file, err := os.OpenFile(p.path, os.O_RDONLY|unix.O_NONBLOCK, 0) // a named pipe must not block
	if err != nil {
		return 0
	}
	defer file.Close()
	var slot [lastPassSize]byte
	if _, err := file.ReadAt(slot[:], p.offset()); err != nil || binary.LittleEndian.Uint64(slot[:]) != p.hash {
		return 0
	}
	return max(time.Duration(binary.LittleEndian.Uint64(slot[8:])), 0)
}

// Record stores the duration of a pass.
func (p LastPass) Record(duration time.Duration) {
	if p.path == "" || os.MkdirAll(filepath.Dir(p.path), 0o777) != nil {
		return
	}
	if file, err := os.OpenFile(p.path, os.O_WRONLY|os.O_CREATE|unix.O_NONBLOCK, 0o666); err == nil {
		slot := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, p.hash), uint64(duration))
		_, _ = file.WriteAt(slot, p.offset())
		_ = file.Close()
	}
}
