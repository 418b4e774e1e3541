package gpu

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/base/environ"
)

const (
	rocrMask  = "ROCR_VISIBLE_DEVICES"
	hipMask   = "HIP_VISIBLE_DEVICES"
	cudaMask  = "CUDA_VISIBLE_DEVICES"
	cudaOrder = "CUDA_DEVICE_ORDER"
)

// view is what the inherited masks leave of one vendor's devices, in the runtime's order.
type view struct {
	devices []Device
	// masks holds the settings that applied, as NAME="value".
	masks []string
	notes []string
}

func (v *view) applied(name, value string) {
	v.masks = append(v.masks, fmt.Sprintf("%s=%.200q", name, value))
}

// Visible returns the devices that a program started with env would see, in its runtime's order.
func (h Host) Visible(env environ.Env) ([]Device, error) {
	v, err := h.view(env)
	return v.devices, err
}

func (h Host) view(env environ.Env) (view, error) {
	amd, err := amdView(h.devicesOf(AMD), env)
	if err != nil {
		return view{}, err
	}
	nvidia, err := cudaView(h.devicesOf(NVIDIA), env, h.Simulated != "")
	if err != nil {
		return view{}, err
	}
	return view{
		devices: append(amd.devices, nvidia.devices...),
		masks:   slices.Compact(append(amd.masks, nvidia.masks...)),
		notes:   amd.notes,
	}, nil
}

// amdView applies ROCr's mask, and then HIP's to what that left.
func amdView(devices []Device, env environ.Env) (view, error) {
	v := view{devices: devices}
	if len(devices) == 0 {
		return v, nil
	}
	outer, hasOuter := env.Lookup(rocrMask)
	if hasOuter {
		v.applied(rocrMask, outer)
		var ok bool
		if v.devices, ok = applyROCr(devices, outer); !ok {
			return view{}, fmt.Errorf("%s has an empty entry, which stops ROCm from starting; remove the extra comma", v.masks[0])
		}
	}
	name := hipMask
	if !env.Has(hipMask) {
		name = cudaMask
	}
	inner, hasInner := env.Lookup(name)
	switch {
	case !hasInner || len(v.devices) == 0:
	case hasOuter && inner == outer && reachesPast(inner, len(v.devices)):
		// Slurm writes the host's indices to both, though HIP's are meant to count what ROCr left.
		v.notes = append(v.notes, fmt.Sprintf("%s repeats %s, so the two are read as one choice of GPUs; unset %[1]s for programs that run outside gpushard", name, v.masks[0]))
	default:
		v.applied(name, inner)
		v.devices = applyHIP(v.devices, inner)
	}
	return v, nil
}

func reachesPast(mask string, count int) bool {
	return slices.ContainsFunc(strings.Split(mask, ","), func(entry string) bool {
		index, err := strconv.Atoi(entry)
		return err == nil && index >= count
	})
}

// applyROCr reads a mask as ROCr does. It is not ok when the runtime would fail to start.
func applyROCr(devices []Device, mask string) (visible []Device, ok bool) {
	if mask == "" {
		return nil, true
	}
	for entry := range strings.SplitSeq(strings.TrimSuffix(mask, ","), ",") {
		if len(visible) == len(devices) {
			break
		}
		entry = strings.ToUpper(strings.TrimSpace(entry))
		if entry == "" {
			return nil, false
		}
		var matches []Device
		if strings.HasPrefix(entry, "GPU-") && entry != "GPU-" {
			matches = filter(devices, func(d Device) bool { return strings.HasPrefix(strings.ToUpper(d.UUID), entry) })
		} else if index, ok := parseCNumber(entry); ok && index < len(devices) {
			matches = devices[index : index+1]
		}
		if len(matches) != 1 || contains(visible, matches[0]) {
			break
		}
		visible = append(visible, matches[0])
	}
	return visible, true
}

// parseCNumber reads an upper-case decimal, octal or hexadecimal index, without the forms that Go adds to C's.
func parseCNumber(text string) (int, bool) {
	digits := strings.TrimLeft(text, "+-")
	if strings.Contains(digits, "_") || strings.HasPrefix(digits, "0B") || strings.HasPrefix(digits, "0O") {
		return 0, false
	}
	number, err := strconv.ParseInt(text, 0, 32)
	return int(number), err == nil && number >= 0
}

// applyHIP reads a mask as HIP does.
func applyHIP(devices []Device, mask string) (visible []Device) {
	for entry := range strings.SplitSeq(mask, ",") {
		index, err := strconv.Atoi(entry)
		if strings.HasPrefix(entry, "GPU-") {
			index = slices.IndexFunc(devices, func(d Device) bool { return strings.HasPrefix(d.UUID, entry) })
		} else if err != nil || strconv.Itoa(index) != entry {
			break
		}
		if index < 0 || index >= len(devices) {
			break
		}
		if !contains(visible, devices[index]) {
			visible = append(visible, devices[index])
		}
	}
	return visible
}

func cudaView(devices []Device, env environ.Env, simulated bool) (view, error) {
	v := view{devices: devices}
	mask, ok := env.Lookup(cudaMask)
	if !ok || len(devices) == 0 {
		return v, nil
	}
	v.applied(cudaMask, mask)
	if strings.HasPrefix(mask, "GPU-") || strings.HasPrefix(mask, "MIG-") {
		v.devices = applyCUDANames(devices, mask)
		return v, nil
	}
	v.devices = applyCUDAIndices(devices, mask)
	mixed := slices.ContainsFunc(devices, func(d Device) bool { return d.Name != devices[0].Name })
	partial := len(v.devices) > 0 && len(v.devices) < len(devices)
	if mixed && partial && !simulated && env.Get(cudaOrder) != "PCI_BUS_ID" {
		// Guessing could put a test on somebody else's GPU.
		return view{}, fmt.Errorf("%s is ambiguous, because CUDA numbers different models by speed; set %s=PCI_BUS_ID or list UUIDs", v.masks[0], cudaOrder)
	}
	return v, nil
}

// applyCUDAIndices reads a list of card numbers. A card in MIG mode stands for its first instance.
func applyCUDAIndices(devices []Device, mask string) (visible []Device) {
	for entry := range strings.SplitSeq(mask, ",") {
		entry = strings.TrimPrefix(strings.TrimSpace(entry), "+")
		card, err := strconv.Atoi(strings.TrimSuffix(entry, strings.TrimLeft(entry, "0123456789")))
		index := slices.IndexFunc(devices, func(d Device) bool { return d.CardIndex == card })
		if err != nil || index < 0 {
			break
		}
		if contains(visible, devices[index]) {
			return nil
		}
		visible = append(visible, devices[index])
	}
	return visible
}

// applyCUDANames reads a list of UUIDs, or their prefixes, all of the first one's kind.
func applyCUDANames(devices []Device, mask string) (visible []Device) {
	kind := mask[:len("GPU-")]
	for entry := range strings.SplitSeq(mask, ",") {
		upper := strings.ToUpper(entry)
		matches := filter(devices, func(d Device) bool {
			path := strings.ToUpper(d.MIGPath)
			return strings.HasPrefix(strings.ToUpper(d.UUID), upper) || path == upper ||
				d.Partition == 0 && strings.HasPrefix(path, "MIG-"+upper)
		})
		if !strings.HasPrefix(entry, kind) || entry == kind || len(matches) != 1 {
			break
		}
		if contains(visible, matches[0]) {
			return nil
		}
		visible = append(visible, matches[0])
	}
	return visible
}
