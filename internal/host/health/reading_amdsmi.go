package health

import (
	"gpushard/internal/host/gpu"
	"gpushard/third_party/amdsmi"
)

// amdSMICounter names AMD SMI's total among a reading's ECC counters.
const amdSMICounter = "amdsmi"

// OpenAMDSMI starts the AMD SMI that readings come from on this host.
func OpenAMDSMI(host gpu.Host) (amdsmi.Library, error) {
	if host.Libraries.AMDSMI != "" {
		return amdsmi.Open(host.Libraries.AMDSMI)
	}
	return amdsmi.Open(amdsmi.Candidates(host.Libraries.ROCmFolders())...)
}

// readAMDSMI fills the readings of AMD's devices. The library has an order of its own, so they are joined on address.
func readAMDSMI(host gpu.Host, devices []gpu.Device, readings []Reading) {
	if !hasVendor(devices, gpu.AMD) {
		return
	}
	library, err := OpenAMDSMI(host)
	if err != nil {
		return
	}
	defer library.Close()
	handles := library.Devices()
	for i, device := range devices {
		var reading Reading
		for _, handle := range handles {
			// Only a card's first partition has its counters.
			if handle.Card != device.Card || handle.Partition != 0 {
				continue
			}
			if !device.Partitioned {
				reading.MemoryUsed = handle.MemoryUsed()
			}
			reading.BusyPercent = handle.BusyPercent()
			if count := handle.UncorrectableECC(); count != nil {
				reading.countECC(amdSMICounter, *count)
			}
		}
		readings[i] = reading.from("amdsmi")
	}
}
