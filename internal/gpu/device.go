// Package gpu finds a host's GPUs, narrows them to a pool, and pins a child process to some of them.
package gpu

import "gpushard/internal/result"

// Vendor is the maker of a GPU, which decides how it is found and pinned.
type Vendor string

// The supported vendors.
const (
	AMD    Vendor = "amd"
	NVIDIA Vendor = "nvidia"
)

// Device is one thing that can be leased: a whole GPU, an AMD partition or a MIG instance.
type Device struct {
	// Index is the runtime's own, before any mask. It differs between containers; ID does not.
	Index int `json:"index"`
	// ID names the device in leases and quarantine.
	ID       string `json:"id"`
	Vendor   Vendor `json:"vendor"`
	Arch     string `json:"arch"`
	CUs      int    `json:"cus"`
	Chiplets int    `json:"chiplets"`
	// VRAM is in bytes, and 0 when unknown.
	VRAM uint64 `json:"vram_bytes"`
	// PCI is the address that the runtime reports. Card is the physical device, which partitions share.
	PCI  string `json:"pci"`
	Card string `json:"pci_physical"`
	UUID string `json:"uuid,omitempty"`
	// NUMANode is -1 when unknown.
	NUMANode int `json:"numa_node"`
	// Hive is shared by devices that XGMI joins, and empty otherwise.
	Hive string `json:"hive_id,omitempty"`
}

// Record returns the device as result records name it.
func (d Device) Record() result.GPU {
	return result.GPU{Index: d.Index, ID: d.ID, Arch: d.Arch, PCI: d.PCI}
}
