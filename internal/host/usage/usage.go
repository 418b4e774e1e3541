// Package usage measures what a process tree takes of the GPUs and of the host's memory. It reads
// only the tree's own entries in /proc and NVML, so it works inside sandboxes and containers.
package usage

import (
	"os"
	"strconv"
	"sync"
	"time"

	"gpushard/internal/host/gpu"
)

// Usage is what one tree used. What could not be measured is nil. The peaks are the highest of the
// samples, so they can miss a spike of under a tenth of a second.
type Usage struct {
	// UsedGPU is false only when no GPU can have been opened, even between two samples.
	UsedGPU *bool `json:"used_gpu"`
	// GPUs counts the devices on which the tree had memory.
	GPUs *int `json:"gpus"`
	// PeakGPUMemory is in bytes on the fullest device, the runtime's own context included.
	PeakGPUMemory *uint64 `json:"peak_gpu_memory_bytes"`
	// PeakHostMemory is the resident bytes of the whole tree.
	PeakHostMemory *uint64 `json:"peak_host_memory_bytes"`
}

const (
	// Samples start close together, for short tests, and spread out to longestPause.
	firstPause, longestPause = 10 * time.Millisecond, 100 * time.Millisecond
	// pauseFactor keeps the sampling of a large tree under 2% of one CPU.
	pauseFactor = 50
	// activeMemory is more than the page tables that ROCm makes on every GPU that it can see.
	activeMemory = 16 << 20
	// endPatience bounds End's wait for a sample, which a hung driver can block for ever.
	endPatience = time.Second
)

// Meter measures any number of trees at once. One serves a whole run.
type Meter struct {
	// sys and dev are /sys and /dev outside tests.
	sys, dev string
	host     gpu.Host
	// blind means that /proc does not show this process's own PID namespace.
	blind  bool
	nodes  []string
	opens  *openLog
	nvidia *nvmlProcesses
}

// NewMeter returns a meter for a host's GPUs. With simulated ones it measures host memory only.
func NewMeter(host gpu.Host) *Meter { return newMeter("/sys", "/dev", host) }

func newMeter(sys, dev string, host gpu.Host) *Meter {
	self, _ := os.Readlink("/proc/self")
	m := &Meter{sys: sys, dev: dev, host: host, blind: self != strconv.Itoa(os.Getpid()), nvidia: &nvmlProcesses{path: host.Libraries.NVML}}
	if m.measuresGPUs() {
		m.nodes = deviceNodes(dev, host.Devices)
		m.opens = watchOpens(m.nodes)
	}
	return m
}

func (m *Meter) measuresGPUs() bool { return m.host.Simulated == "" && len(m.host.Devices) > 0 }

// Close frees the meter, after every Watch has ended. A process that exits straight after waits some
// milliseconds for the kernel to drop its inotify watches.
func (m *Meter) Close() {
	m.opens.close()
	m.nvidia.close()
}

// Watch is the measurement of one tree.
type Watch struct {
	meter   *Meter
	devices []gpu.Device
	ending  chan struct{}
	ended   chan struct{}

	mutex     sync.Mutex
	following bool
	// sampledAt holds where the log of opens stood at the last two samples. The older one counts,
	// since a process that is exiting loses its descriptors a moment before their files are closed.
	sampledAt [2]uint64
	// seenOpen means that the tree had a GPU open, and unsure that it may have had one unseen.
	seenOpen, unsure bool
	hostPeak         uint64
	gpuPeaks         map[string]uint64
}

// Begin is called before the tree starts, with the devices that it is pinned to.
func (m *Meter) Begin(devices []gpu.Device) *Watch {
	position := m.opens.position()
	return &Watch{
		meter: m, devices: devices, ending: make(chan struct{}), ended: make(chan struct{}),
		sampledAt: [2]uint64{position, position}, gpuPeaks: map[string]uint64{},
	}
}

// Follow starts sampling root and all that is below it. root must adopt the tree's orphans, as a
// supervisor does. It may be the caller, whose own use is then left out, or a long-lived worker,
// which is charged with all that it still holds from earlier tests. Only the first call counts.
func (w *Watch) Follow(root int) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.following || w.meter.blind {
		return
	}
	w.following = true
	go func() {
		defer close(w.ended)
		pause := firstPause
		for last := false; !last; {
			select {
			case <-w.ending:
				last = true
			case <-time.After(pause):
			}
			cost := w.sample(root)
			pause = max(min(pause*3/2, longestPause), min(pauseFactor*cost, time.Second))
		}
	}()
}

// End takes a last sample and returns the measurements. Call it once, when the test is over.
func (w *Watch) End() Usage {
	close(w.ending)
	w.mutex.Lock()
	following := w.following
	w.mutex.Unlock()
	if !following {
		return Usage{}
	}
	complete := true
	select {
	case <-w.ended:
	case <-time.After(endPatience):
		complete = false
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	var usage Usage
	if w.hostPeak > 0 {
		usage.PeakHostMemory = new(w.hostPeak)
	}
	switch {
	case w.seenOpen:
		usage.UsedGPU = new(true)
		usage.GPUs, usage.PeakGPUMemory = w.gpuUse()
	case complete && !w.unsure:
		usage.UsedGPU, usage.GPUs, usage.PeakGPUMemory = new(false), new(0), new(uint64(0))
	}
	return usage
}

// gpuUse sums up a tree that had a GPU open. No memory at all means that the driver did not say.
func (w *Watch) gpuUse() (count *int, peak *uint64) {
	active, fullest := 0, uint64(0)
	for _, bytes := range w.gpuPeaks {
		if fullest = max(fullest, bytes); bytes >= activeMemory {
			active++
		}
	}
	if len(w.devices) == 1 {
		active = 1
	}
	if active > 0 {
		count = &active
	}
	if fullest > 0 {
		peak = &fullest
	}
	return count, peak
}

// sample returns how long it took to read /proc.
func (w *Watch) sample(root int) time.Duration {
	m, began := w.meter, time.Now()
	position := m.opens.position()
	pids := tree(root)
	hostMemory := residentMemory(pids, root)
	var holders []holder
	readable := false
	if m.measuresGPUs() {
		holders, readable = m.holders(pids)
	}
	cost := time.Since(began)
	gpuMemory := m.gpuMemory(holders, w.devices)

	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.hostPeak = max(w.hostPeak, hostMemory)
	w.seenOpen = w.seenOpen || len(holders) > 0
	w.unsure = w.unsure || !readable || m.opens.openedAndClosedSince(w.sampledAt[0])
	w.sampledAt = [2]uint64{w.sampledAt[1], position}
	for id, bytes := range gpuMemory {
		w.gpuPeaks[id] = max(w.gpuPeaks[id], bytes)
	}
	return cost
}
