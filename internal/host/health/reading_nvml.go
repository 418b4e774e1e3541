package health

import (
	"errors"

	"gpushard/internal/host/gpu"
	"gpushard/third_party/nvml"
)

// readNVML fills the readings of NVIDIA's devices.
func readNVML(host gpu.Host, devices []gpu.Device, readings []Reading) {
	if !hasVendor(devices, gpu.NVIDIA) {
		return
	}
	library, err := nvml.Open(host.Libraries.NVML)
	if err != nil {
		return
	}
	defer library.Close()
	for i, device := range devices {
		if device.Vendor == gpu.NVIDIA {
			readings[i] = readNVIDIADevice(library, device).from("nvml")
		}
	}
}

func readNVIDIADevice(library nvml.Library, device gpu.Device) (reading Reading) {
	answered := func(err error) bool {
		reading.Lost = reading.Lost || errors.Is(err, nvml.Lost) || errors.Is(err, nvml.ResetRequired)
		return err == nil
	}
	handle, err := library.ByPCI(device.Card)
	if !answered(err) {
		return reading
	}
	if count, err := handle.UncorrectableECC(); answered(err) {
		reading.countECC("nvml", count)
	}
	if busy, err := handle.BusyPercent(); answered(err) {
		reading.BusyPercent = &busy
	}
	if device.Partitioned {
		if handle, err = library.ByUUID(device.UUID); !answered(err) {
			return reading
		}
	}
	if _, used, err := handle.Memory(); answered(err) {
		reading.MemoryUsed = &used
	}
	return reading
}
