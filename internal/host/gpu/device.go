// Package gpu finds a host's GPUs, narrows them to a pool, and pins a child process to some of them.
package gpu

import (
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/result"
)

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
	// Both are empty for a GPU that is on no bus.
	PCI  string `json:"pci"`
	Card string `json:"pci_physical"`
	UUID string `json:"uuid,omitempty"`
	// NUMANode is -1 when unknown.
	NUMANode int `json:"numa_node"`
	// Hive is shared by devices that XGMI joins, and empty otherwise.
	Hive string `json:"hive_id,omitempty"`
	// Partitioned marks one of several devices on a card, and Partition says which.
	Partitioned bool `json:"partitioned,omitempty"`
	Partition   int  `json:"partition,omitempty"`

	// KFDNode, KFDID and RenderMinor are the AMD driver's names for the device.
	KFDNode     int    `json:"kfd_node,omitempty"`
	KFDID       uint64 `json:"gpu_id,omitempty"`
	RenderMinor int    `json:"render_minor,omitempty"`

	// CardIndex is the place of an NVIDIA card in PCI order, which is what a number in CUDA's mask means.
	CardIndex int `json:"card_index,omitempty"`
	// Name is NVIDIA's name for the model.
	Name string `json:"name,omitempty"`
	// MIGPath is a MIG instance's older name, MIG-GPU-<uuid>/<gi>/<ci>.
	MIGPath string `json:"mig_path,omitempty"`
}

// Record returns the device as result records name it.
func (d Device) Record() result.GPU {
	return result.GPU{Index: d.Index, ID: d.ID, Arch: d.Arch, PCI: d.PCI}
}

// Indices lists the devices' indices, as in "0,2".
func Indices(devices []Device) string {
	return join(devices, func(d Device) string { return strconv.Itoa(d.Index) })
}

func join(devices []Device, name func(Device) string) string {
	names := make([]string, len(devices))
	for i, device := range devices {
		names[i] = name(device)
	}
	return strings.Join(names, ",")
}

func filter(devices []Device, keep func(Device) bool) []Device {
	return slices.DeleteFunc(slices.Clone(devices), func(d Device) bool { return !keep(d) })
}

func contains(devices []Device, device Device) bool {
	return slices.ContainsFunc(devices, func(d Device) bool { return d.ID == device.ID })
}
