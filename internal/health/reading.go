package health

import "gpushard/internal/gpu"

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

// Read returns one reading for each device. Simulated devices have empty ones.
func Read(host gpu.Host, devices []gpu.Device) []Reading {
	readings := make([]Reading, len(devices))
	if host.Simulated != "" {
		return readings
	}
	for i, device := range devices {
		if device.Vendor == gpu.AMD {
			readings[i] = readSysfs("/sys", device)
		}
	}
	return readings
}
