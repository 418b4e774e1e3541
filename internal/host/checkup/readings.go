package checkup

import (
	"context"
	"fmt"
	"slices"

	"gpushard/internal/base/console"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/health"
)

// Reading is the state of one GPU.
type Reading struct {
	Index int    `json:"index"`
	ID    string `json:"id"`
	health.Reading
}

// checkReadings looks only at GPUs that the masks show, since the others are somebody else's.
func (e *examination) checkReadings(ctx context.Context, leasesWork bool) {
	devices, _ := e.Host.Visible(e.Env)
	// A test that ends or starts during the readings is not a stray, so the leases are read on both sides.
	var free []gpu.Device
	if leasesWork {
		free, leasesWork = e.unleased(ctx, devices)
	}
	readings := health.Read(e.Host, devices)
	if leasesWork {
		free, _ = e.unleased(ctx, free)
	}
	answered, measured, before := 0, 0, len(e.Findings)
	for i, device := range devices {
		e.Readings = append(e.Readings, Reading{device.Index, device.ID, readings[i]})
		if readings[i].Source != "" {
			answered++
		}
		e.checkHealth(device, readings[i])
	}
	if answered > 0 && len(e.Findings) == before {
		e.pass(Health, "no lost device or uncorrectable ECC error on %s", console.Count(answered, "GPU"))
	}
	before = len(e.Findings)
	for i, device := range devices {
		if readings[i].MemoryUsed != nil && slices.Contains(free, device) {
			measured++
			e.checkMemory(device, readings[i])
		}
	}
	if measured > 0 && len(e.Findings) == before {
		e.pass(Memory, "none in use on %s that nobody has leased", console.Count(measured, "GPU"))
	}
}

func (e *examination) checkHealth(device gpu.Device, reading health.Reading) {
	fix := fmt.Sprintf("look in the kernel log, and keep tests off it with 'gpushard quarantine add %d'", device.Index)
	if reading.Lost {
		e.add(Health, Error, fmt.Sprintf("GPU %d (%s) is lost or needs a reset", device.Index, device.PCI), fix+" until it is reset")
	}
	// Partitions share their card's count.
	if count := reading.UncorrectableECC; count != nil && *count > 0 && device.Partition == 0 {
		e.add(Health, Warning, fmt.Sprintf("GPU %d (%s) has had %s", device.Index, device.PCI, console.Count(int(*count), "uncorrectable ECC error")),
			fix+" if the count rises")
	}
}

func (e *examination) checkMemory(device gpu.Device, reading health.Reading) {
	if !reading.HoldsMemory() {
		return
	}
	lister := "'amd-smi process' or 'ls /sys/class/kfd/kfd/proc'"
	if device.Vendor == gpu.NVIDIA {
		lister = "nvidia-smi"
	}
	e.add(Memory, Warning, fmt.Sprintf("GPU %d has %s of memory in use, but nobody has leased it", device.Index, console.Size(*reading.MemoryUsed)),
		"find the process with "+lister+", then end it or start it under 'gpushard run'; or leave the GPU out with --gpus")
}
