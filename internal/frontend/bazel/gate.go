package bazel

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/config"
)

const (
	gateFolder = "gate"
	// maxDeferred is how many whole-pool tests may wait for the others to end. More would leave
	// Bazel too few jobs to start those others with.
	maxDeferred = lookahead / 2
	seatPoll    = 5 * time.Millisecond
)

// gate orders the wrappers of a run whose tests differ in ways that Bazel's scheduler cannot see.
// It is made of file locks, which work on the sandbox's read-only mounts and end with their process.
type gate struct {
	dir string
	// cpuTests is how many tests that need no GPU run at once.
	cpuTests int
}

func (g gate) create() error {
	if err := os.MkdirAll(g.dir, 0o755); err != nil {
		return err
	}
	names := []string{"cpu-queue", "narrow"}
	for i := range max(g.cpuTests, maxDeferred) {
		names = append(names, fmt.Sprint("cpu-", i), fmt.Sprint("deferred-", i))
	}
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(g.dir, name), nil, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// enter waits for a test's turn, which lasts until the process ends.
func (g gate) enter(count int) error {
	switch count {
	case 0:
		queue, err := g.lock("cpu-queue", unix.LOCK_EX) // so that only the first in line polls
		if err != nil {
			return err
		}
		defer unix.Close(queue)
		for ; ; time.Sleep(seatPoll) {
			if _, err := g.takeSeat("cpu-", g.cpuTests); !errors.Is(err, unix.EWOULDBLOCK) {
				return err
			}
		}
	case config.CountAll:
		// The whole pool must drain for such a test. Holding them back until no other test wants
		// a GPU drains it once for all of them.
		seat, err := g.takeSeat("deferred-", maxDeferred)
		if err != nil {
			return nil //nolint:nilerr // it then waits in the lease queue, like any other test
		}
		defer unix.Close(seat)
		alone, err := g.lock("narrow", unix.LOCK_EX)
		if err != nil {
			return err
		}
		return unix.Close(alone)
	}
	_, err := g.lock("narrow", unix.LOCK_SH)
	return err
}

func (g gate) takeSeat(prefix string, seats int) (fd int, err error) {
	for i := range seats {
		if fd, err = g.lock(fmt.Sprint(prefix, i), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
	}
	return fd, err
}

func (g gate) lock(name string, how int) (int, error) {
	path := filepath.Join(g.dir, name)
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = unix.Flock(fd, how)
		}
		if err == nil {
			return fd, nil
		}
		_ = unix.Close(fd)
	}
	return 0, &os.PathError{Op: "lock", Path: path, Err: err}
}
