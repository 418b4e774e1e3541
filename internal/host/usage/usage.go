// Package usage measures what a process tree takes of the GPUs and of the host's memory. It reads
// only the tree's own entries in /proc and NVML, so it works inside sandboxes and containers.
package usage

import (
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"gpushard/internal/host/gpu"
	"gpushard/internal/result"
)

// Usage is what one tree used.
type Usage = result.Usage

// Tree says what is below the process that a watch follows.
type Tree int

// The kinds of tree.
const (
	// Command is a test and nothing else.
	Command Tree = iota
	// Launcher is a process that starts one test after another, and whose own memory is no test's.
	Launcher
	// Worker is a process that runs one test after another itself. A test too short for a sample stays unknown.
	Worker
)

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
	nvidia *nvmlProcesses
	// opens is made when a test first needs it.
	opens     atomic.Pointer[openLog]
	makeOpens sync.Once
	// OneTest says that the process ends after one test. Its exit would wait for the kernel to drop
	// the log of opens, so that is dropped while the test runs, once the test is seen to use a GPU.
	OneTest bool
	// held maps the root of each Worker to the GPU memory that it had at its last sample.
	held sync.Map
}

// NewMeter returns a meter for a host's GPUs. With simulated ones it measures host memory only.
func NewMeter(host gpu.Host) *Meter { return newMeter("/sys", "/dev", host) }

func newMeter(sys, dev string, host gpu.Host) *Meter {
	self, _ := os.Readlink("/proc/self")
	m := &Meter{sys: sys, dev: dev, host: host, blind: self != strconv.Itoa(os.Getpid()), nvidia: &nvmlProcesses{path: host.Libraries.NVML}}
	if m.measuresGPUs() {
		m.nodes = deviceNodes(dev, host.Devices)
	}
	return m
}

func (m *Meter) measuresGPUs() bool { return m.host.Simulated == "" && len(m.host.Devices) > 0 }

// Close frees the meter, after every Watch has ended. A process that exits straight after waits some
// milliseconds for the kernel to drop its inotify watches.
func (m *Meter) Close() {
	m.opens.Load().close()
	m.nvidia.close()
}

// Watch is the measurement of one tree.
type Watch struct {
	// Relaxed, if set before Follow, leaves out the early samples that only a very short test needs.
	Relaxed bool

	meter   *Meter
	devices []gpu.Device
	opens   *openLog
	ending  chan struct{}
	ended   chan struct{}

	mutex     sync.Mutex
	following bool
	tree      Tree
	inherited uint64
	// sampledAt holds where the log of opens stood at the last two samples. The older one counts,
	// since a process that is exiting loses its descriptors a moment before their files are closed.
	sampledAt [2]uint64
	// seenOpen means that the tree had a GPU open, and unsure that it may have had one unseen.
	seenOpen, unsure bool
	hostPeak         uint64
	gpuPeaks         map[string]uint64
}

// Begin is called before the tree starts, with the devices that it is pinned to. Without prove,
// a tree that was not seen to use a GPU stays unknown, which is cheaper.
func (m *Meter) Begin(devices []gpu.Device, prove bool) *Watch {
	var opens *openLog
	if prove && len(devices) > 0 && m.measuresGPUs() {
		m.makeOpens.Do(func() { m.opens.Store(watchOpens(m.nodes)) })
		opens = m.opens.Load()
	}
	position := opens.position()
	return &Watch{
		meter: m, devices: devices, opens: opens, ending: make(chan struct{}), ended: make(chan struct{}),
		sampledAt: [2]uint64{position, position}, gpuPeaks: map[string]uint64{},
	}
}

// Follow starts sampling root and all that is below it. root must adopt the tree's orphans, as a
// supervisor does. It may be the caller, whose own use is then left out. Only the first call counts.
func (w *Watch) Follow(root int, tree Tree) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.following || w.meter.blind || root == 0 {
		return
	}
	w.following, w.tree = true, tree
	pause := firstPause
	if w.Relaxed {
		pause = longestPause
	}
	if tree == Worker {
		held, _ := w.meter.held.Load(root)
		w.inherited, _ = held.(uint64)
		pause = longestPause
	}
	go func() {
		defer close(w.ended)
		for sampled, last := false, false; !last; sampled = true {
			select {
			case <-w.ending:
				last = true
			case <-time.After(pause):
			}
			if last && (tree == Launcher || tree == Worker && !sampled) { // nothing of the test is left to see
				w.add(reading{position: w.opens.position(), readable: true})
				return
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
	if w.tree == Worker && usage != (Usage{}) {
		usage.Worker, usage.Inherited = true, w.inherited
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
