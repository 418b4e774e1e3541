package health

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"gpushard/internal/host/gpu"
)

// Reading is a device's state at one moment. What its source cannot tell is nil.
type Reading struct {
	// MemoryUsed is in bytes.
	MemoryUsed  *uint64 `json:"memory_used_bytes"`
	BusyPercent *int    `json:"busy_percent"`
	// UncorrectableECC counts errors on the whole card since the driver was loaded.
	UncorrectableECC *uint64 `json:"uncorrectable_ecc"`
	// ECCCounters holds the parts of that count, by the name of what counted them.
	ECCCounters map[string]uint64 `json:"ecc_counters,omitempty"`
	// Lost is set only on evidence that the device has gone, never because a source is missing.
	Lost bool `json:"lost"`
	// Source is amdsmi, sysfs or nvml, and empty when nothing could be read.
	Source string `json:"source"`
}

// libraryPatience is how long a vendor's library gets to answer. A hung GPU can block it for ever.
const libraryPatience = 20 * time.Second

// libraryMutex serialises use of the vendors' libraries, whose start and stop are global.
var libraryMutex sync.Mutex

// Read returns one reading for each device. Simulated devices have empty ones.
// It may start the vendor's library, which takes tens of milliseconds, too long to pay before every test.
func Read(host gpu.Host, devices []gpu.Device) []Reading {
	return read("/sys", host, devices, libraryPatience)
}

func read(sys string, host gpu.Host, devices []gpu.Device, patience time.Duration) []Reading {
	readings := readAllSysfs(sys, host, devices)
	if host.Simulated != "" || !slices.ContainsFunc(readings, Reading.hasGap) {
		return readings
	}
	// The driver's own files come first: AMD SMI reads the same ones, and hides those that fail.
	for i, reading := range readLibraries(host, devices, patience) {
		readings[i] = readings[i].or(reading)
	}
	return readings
}

// ReadLibraries returns what the vendors' libraries alone say, for comparison with Read.
func ReadLibraries(host gpu.Host, devices []gpu.Device) []Reading {
	return readLibraries(host, devices, libraryPatience)
}

func readLibraries(host gpu.Host, devices []gpu.Device, patience time.Duration) []Reading {
	devices = slices.Clone(devices) // the goroutine may outlive this call
	answer := make(chan []Reading, 1)
	go func() {
		libraryMutex.Lock()
		defer libraryMutex.Unlock()
		fromLibraries := make([]Reading, len(devices))
		readAMDSMI(host, devices, fromLibraries)
		readNVML(host, devices, fromLibraries)
		answer <- fromLibraries
	}()
	select {
	case fromLibraries := <-answer:
		return fromLibraries
	case <-time.After(patience):
		return make([]Reading, len(devices))
	}
}

func (r Reading) hasGap() bool {
	return r.MemoryUsed == nil || r.BusyPercent == nil || r.UncorrectableECC == nil
}

// countECC adds one counter to the count of uncorrectable errors.
func (r *Reading) countECC(counter string, count uint64) {
	if r.ECCCounters == nil {
		r.ECCCounters, r.UncorrectableECC = map[string]uint64{}, new(uint64)
	}
	r.ECCCounters[counter] = count
	*r.UncorrectableECC += count
}

// or fills what a reading lacks from another.
func (r Reading) or(other Reading) Reading {
	if r.UncorrectableECC == nil {
		r.UncorrectableECC, r.ECCCounters = other.UncorrectableECC, other.ECCCounters
	}
	r.MemoryUsed, r.BusyPercent = cmp.Or(r.MemoryUsed, other.MemoryUsed), cmp.Or(r.BusyPercent, other.BusyPercent)
	r.Lost, r.Source = r.Lost || other.Lost, cmp.Or(r.Source, other.Source)
	return r
}

// from names the reading's source, unless it told nothing.
func (r Reading) from(source string) Reading {
	if r.MemoryUsed != nil || r.BusyPercent != nil || r.UncorrectableECC != nil || r.Lost {
		r.Source = source
	}
	return r
}

// idleMemory is more than a driver and a desktop keep on a GPU that runs nothing, and less than one CUDA context.
const idleMemory = 400 << 20

// HoldsMemory reports whether more memory is in use than an idle GPU would have.
func (r Reading) HoldsMemory() bool { return r.MemoryUsed != nil && *r.MemoryUsed > idleMemory }

func hasVendor(devices []gpu.Device, vendor gpu.Vendor) bool {
	return slices.ContainsFunc(devices, func(d gpu.Device) bool { return d.Vendor == vendor })
}
