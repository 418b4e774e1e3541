package lease

import (
	"encoding/json"
	"time"

	"golang.org/x/sys/unix"
)

const (
	stateFile    = "gpushard.state"
	stateVersion = 1
	// maxRotation bounds the GPUs remembered, which simulated hosts add to.
	maxRotation = 2048
)

// state holds only hints. Losing it costs a turn of the rotation or an extra reading of the queue.
type state struct {
	// Earlier releases that share the directory read Version, and drop FormatVersion.
	FormatVersion int      `json:"format_version"`
	Version       int      `json:"version"`
	Rotation      Rotation `json:"rotation"`
	// Settled is when the queue was last gone through, in Unix nanoseconds.
	Settled     int64 `json:"settled"`
	NobodyWaits bool  `json:"nobody_waits"`
}

func readState(dir int) state {
	var read state
	if json.Unmarshal(readFile(dir, stateFile), &read) != nil || read.Version != stateVersion ||
		read.Rotation == nil || len(read.Rotation) > maxRotation {
		return state{Version: stateVersion, Rotation: Rotation{}}
	}
	return read
}

func writeState(dir int, s state) {
	s.FormatVersion = stateVersion
	if fd, err := openOrReplace(dir, stateFile); err == nil {
		_ = overwrite(fd, jsonLine(s))
		_ = unix.Close(fd)
	}
}

// settledWithin reports whether someone has just gone through the queue, so that hundreds of
// waiters need not each do so.
func (d Dir) settledWithin(period time.Duration) bool {
	fd, err := d.open()
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return time.Since(time.Unix(0, readState(fd).Settled)).Abs() < period
}

// readFile returns a shared file's content, or nothing.
func readFile(dir int, name string) []byte {
	fd, size, err := openShared(dir, name)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	return readAll(fd, size)
}
