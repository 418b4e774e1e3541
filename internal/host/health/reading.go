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
// It starts the vendor's library, which takes tens of milliseconds, too long to pay before every test.
func Read(host gpu.Host, devices []gpu.Device) []Reading {
	return read("/sys", host, devices, libraryPatience)
}

func read(sys string, host gpu.Host, devices []gpu.Device, patience time.Duration) []Reading {
	readings := readAllSysfs(sys, host, devices)
	if host.Simulated != "" {
		return readings
	}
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
		for i, reading := range fromLibraries {
			readings[i] = reading.or(readings[i])
		}
	case <-time.After(patience):
	}
	return readings
}

// or fills what a reading lacks from another.
func (r Reading) or(other Reading) Reading {
	return Reading{
		MemoryUsed:       cmp.Or(r.MemoryUsed, other.MemoryUsed),
		BusyPercent:      cmp.Or(r.BusyPercent, other.BusyPercent),
		UncorrectableECC: cmp.Or(r.UncorrectableECC, other.UncorrectableECC),
		Lost:             r.Lost || other.Lost,
		Source:           cmp.Or(r.Source, other.Source),
	}
}

// from names the reading's source, unless it told nothing.
func (r Reading) from(source string) Reading {
	if r != (Reading{}) {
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
