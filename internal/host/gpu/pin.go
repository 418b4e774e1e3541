package gpu

import (
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/base/environ"
)

// The variables that tell a test what it got.
const (
	LeasedGPUs     = "GPUSHARD_LEASED_GPUS"
	LeasedArch     = "GPUSHARD_LEASED_ARCH"
	LeasedCUs      = "GPUSHARD_LEASED_CUS"
	LeasedChiplets = "GPUSHARD_LEASED_CHIPLETS"
)

// Pin returns env changed so that a child sees exactly the given devices, which share a vendor.
// With none, it hides every GPU.
func (h Host) Pin(env environ.Env, devices []Device) environ.Env {
	env = env.Without(rocrMask, hipMask, cudaMask, "GPU_DEVICE_ORDINAL", LeasedGPUs, LeasedArch, LeasedCUs, LeasedChiplets)
	env = append(env, LeasedGPUs+"="+Indices(devices))
	if len(devices) == 0 {
		return append(env, rocrMask+"=", hipMask+"=", cudaMask+"=")
	}
	first := devices[0]
	env = append(env,
		LeasedArch+"="+first.Arch,
		LeasedCUs+"="+strconv.Itoa(first.CUs),
		LeasedChiplets+"="+strconv.Itoa(first.Chiplets))
	if first.Vendor == NVIDIA {
		return h.pinNVIDIA(env, devices)
	}
	return h.pinAMD(env, devices)
}

// mayHave counts a fault too: CUDA can work on a host whose NVML does not.
func (h Host) mayHave(vendor Vendor) bool {
	return slices.ContainsFunc(h.Devices, func(d Device) bool { return d.Vendor == vendor }) ||
		slices.ContainsFunc(h.Faults, func(f Fault) bool { return f.Vendor == vendor })
}

func (h Host) pinAMD(env environ.Env, devices []Device) environ.Env {
	// HIP counts what ROCr left. It needs no mask, but some programs refuse ROCr's alone.
	counted := make([]string, len(devices))
	for i := range counted {
		counted[i] = strconv.Itoa(i)
	}
	hip := strings.Join(counted, ",")
	cuda := hip
	if h.mayHave(NVIDIA) {
		cuda = ""
	}
	return append(env, rocrMask+"="+join(devices, h.rocrName), hipMask+"="+hip, cudaMask+"="+cuda)
}

// rocrName prefers the UUID, which means the same in every container. ROCr rejects one that partitions share.
func (h Host) rocrName(device Device) string {
	shared := slices.ContainsFunc(h.Devices, func(d Device) bool { return d.UUID == device.UUID && d.ID != device.ID })
	if h.Simulated != "" || device.UUID == "" || shared {
		return strconv.Itoa(device.Index)
	}
	return device.UUID
}

func (h Host) pinNVIDIA(env environ.Env, devices []Device) environ.Env {
	if h.mayHave(AMD) {
		env = append(env, rocrMask+"=")
	}
	// MIG instances have no numbers, and they upset those of the other cards.
	hasMIG := slices.ContainsFunc(h.Devices, func(d Device) bool { return d.MIGPath != "" })
	// CUDA does not know a GPU that is on no bus by the UUID that NVML gives it.
	offBus := slices.ContainsFunc(devices, func(d Device) bool { return d.PCI == "" })
	if h.Simulated != "" || !hasMIG && (offBus || h.CUDAIndices || env.Get(cudaMaskVariable) == "index") {
		cards := join(devices, func(d Device) string { return strconv.Itoa(d.CardIndex) })
		return append(env.With(cudaOrder, "PCI_BUS_ID"), cudaMask+"="+cards)
	}
	return append(env, cudaMask+"="+join(devices, func(d Device) string { return d.UUID }))
}
