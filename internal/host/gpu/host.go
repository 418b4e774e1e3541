package gpu

import (
	"fmt"
	"sync"

	"gpushard/internal/base/environ"
)

// Host is what discovery found. It survives a round trip through JSON.
type Host struct {
	// Devices holds AMD's devices and then NVIDIA's. Each vendor's indices start at 0.
	Devices []Device `json:"devices"`
	// Simulated is the spec of pretend GPUs, and empty on real hardware.
	Simulated string    `json:"simulated,omitempty"`
	Versions  Versions  `json:"versions"`
	Faults    []Fault   `json:"faults,omitempty"`
	Libraries Libraries `json:"libraries"`
	// CUDAIndices makes Pin name NVIDIA GPUs by number, for programs that cannot read UUIDs.
	CUDAIndices bool `json:"cuda_indices,omitempty"`
}

// Libraries says where the vendors' libraries are, so that a wrapper whose environment was emptied still finds them.
type Libraries struct {
	// NVML and AMDSMI are the user's choice, and empty for the installed ones.
	NVML   string `json:"nvml,omitempty"`
	AMDSMI string `json:"amdsmi,omitempty"`
	// Runtimes are the installations of ROCm that tests may load.
	Runtimes []Runtime `json:"rocm_runtimes,omitempty"`
	// findRuntimes stands in for Runtimes in a host from DiscoverDevices.
	findRuntimes func() []Runtime
}

func (l Libraries) runtimes() []Runtime {
	if l.findRuntimes != nil {
		return l.findRuntimes()
	}
	return l.Runtimes
}

// ROCmFolders returns the folders in which to look for one of ROCm's libraries.
func (l Libraries) ROCmFolders() (folders []string) {
	for _, runtime := range l.runtimes() {
		folders = append(folders, runtime.Folder)
	}
	return append(folders, defaultROCm+"/lib")
}

// Versions are those of the installed drivers and runtimes. An unknown one is empty.
type Versions struct {
	AMDDriver string `json:"amd_driver,omitempty"`
	// ROCm names every runtime that tests may load.
	ROCm         string `json:"rocm,omitempty"`
	NVIDIADriver string `json:"nvidia_driver,omitempty"`
	// CUDA is the newest CUDA that the driver supports.
	CUDA string `json:"cuda,omitempty"`
}

// FaultKind says what a fault means for a vendor's GPUs.
type FaultKind string

// The kinds of fault.
const (
	// FaultPermission and FaultDriver stop the vendor's runtime from starting at all.
	FaultPermission FaultKind = "permission"
	FaultDriver     FaultKind = "driver"
	// FaultLost is one GPU that does not answer. The others still work.
	FaultLost FaultKind = "lost"
	// FaultWithheld is a GPU kept from this process, as a container does on purpose.
	FaultWithheld FaultKind = "withheld"
)

// Fault is a reason why some GPU cannot be used.
type Fault struct {
	Kind    FaultKind `json:"kind"`
	Vendor  Vendor    `json:"vendor"`
	Message string    `json:"message"`
	Fix     string    `json:"fix"`
}

// Blocking reports whether the fault makes all of its vendor's GPUs unusable.
func (f Fault) Blocking() bool { return f.Kind == FaultPermission || f.Kind == FaultDriver }

func (f Fault) String() string { return f.Message + "; " + f.Fix }

const (
	// cudaMaskVariable chooses how Pin names NVIDIA GPUs.
	cudaMaskVariable = "GPUSHARD_CUDA_MASK"
	nvmlVariable     = "GPUSHARD_NVML_LIBRARY"
	amdSMIVariable   = "GPUSHARD_AMDSMI_LIBRARY"
)

// Discover finds the host's GPUs, or makes up those that simulate names. It fails only on bad
// input: what is wrong with the host is kept in Faults, for SelectPool to report if it matters.
func Discover(env environ.Env, simulate string) (Host, error) {
	host, err := DiscoverDevices(env, simulate)
	return host.withROCm(), err
}

// DiscoverDevices is Discover for a process that starts once for every test. The search for ROCm
// reads many folders, so it waits until Pool.Class or ROCmFolders needs it. Such a host has no ROCm
// in its fields, and must not be listed or handed to another process.
func DiscoverDevices(env environ.Env, simulate string) (Host, error) {
	style := env.Get(cudaMaskVariable)
	if style != "" && style != "uuid" && style != "index" {
		return Host{}, fmt.Errorf("%s=%q is not valid; use uuid or index", cudaMaskVariable, style)
	}
	if simulate != "" {
		return simulateHost(simulate)
	}
	host := system("").discoverDevices(env)
	host.CUDAIndices = style == "index"
	return host, nil
}

// withROCm makes the search for ROCm if it is still to be made, and keeps the result in the host's fields.
func (h Host) withROCm() Host {
	if h.Libraries.findRuntimes != nil {
		h.Libraries.Runtimes, h.Libraries.findRuntimes = h.Libraries.findRuntimes(), nil
		h.Versions.ROCm = describeRuntimes(h.Libraries.Runtimes)
	}
	return h
}

func (s system) discoverDevices(env environ.Env) Host {
	host := Host{Libraries: Libraries{
		NVML:   env.Get(nvmlVariable),
		AMDSMI: env.Get(amdSMIVariable),
	}}
	host.Devices, host.Faults = s.amdDevices()
	if len(host.Devices) > 0 {
		host.Versions.AMDDriver = s.amdDriverVersion()
		host.Libraries.findRuntimes = sync.OnceValue(func() []Runtime { return s.rocmRuntimes(env) })
	}
	nvidia := s.nvidiaDevices(host.Libraries.NVML)
	host.Devices = append(host.Devices, nvidia.Devices...)
	host.Faults = append(host.Faults, nvidia.Faults...)
	host.Versions.NVIDIADriver, host.Versions.CUDA = nvidia.Driver, nvidia.CUDA
	return host
}

func (h Host) devicesOf(vendor Vendor) []Device {
	return filter(h.Devices, func(d Device) bool { return d.Vendor == vendor })
}
