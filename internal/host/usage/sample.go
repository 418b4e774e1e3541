package usage

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// reading is one look at a tree.
type reading struct {
	// position is where the log of opens stood just before.
	position       uint64
	open, readable bool
	hostMemory     uint64
	gpuMemory      map[string]uint64
}

// threadTime returns the CPU time of the calling thread.
func threadTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used) // without the clock, samples count as free
	return time.Duration(used.Nano())
}

// sample returns the CPU time that reading /proc took. Going by the wall clock, a busy host would
// space the samples so widely that they missed whole tests.
func (w *Watch) sample(root int) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	m, began := w.meter, threadTime()
	r := reading{position: w.opens.position()}
	pids := tree(root)
	if w.tree == Launcher {
		r.hostMemory = residentMemory(pids[min(2, len(pids)):], root, true) // root's first child is the launcher
	} else {
		r.hostMemory = residentMemory(pids, root, w.tree == Command)
	}
	var holders []holder
	if m.measuresGPUs() && len(w.devices) > 0 {
		holders, r.readable = m.holders(pids)
	}
	cost := threadTime() - began
	r.open, r.gpuMemory = len(holders) > 0, m.gpuMemory(holders, w.devices)
	w.add(r)
	if r.open && m.OneTest {
		w.opens.close()
	}
	if w.tree == Worker {
		var fullest uint64
		for _, bytes := range r.gpuMemory {
			fullest = max(fullest, bytes)
		}
		m.held.Store(root, fullest)
	}
	return cost
}

func (w *Watch) add(r reading) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.hostPeak = max(w.hostPeak, r.hostMemory)
	w.seenOpen = w.seenOpen || r.open
	w.unsure = w.unsure || !r.readable || w.opens.openedAndClosedSince(w.sampledAt[0])
	w.sampledAt = [2]uint64{w.sampledAt[1], r.position}
	for id, bytes := range r.gpuMemory {
		w.gpuPeaks[id] = max(w.gpuPeaks[id], bytes)
	}
}
