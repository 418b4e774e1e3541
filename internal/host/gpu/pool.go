package gpu

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
)

// The causes of an empty pool, for errors.Is.
var (
	ErrNoGPU      = errors.New("no GPU found")
	ErrMasked     = errors.New("every GPU is hidden")
	ErrPermission = errors.New("cannot use the GPUs")
	// ErrChoice is a --gpus or --arch that this host cannot meet.
	ErrChoice = errors.New("cannot use")
)

// Pool is the devices that one run may lease. It survives a round trip through JSON.
type Pool struct {
	Host Host `json:"host"`
	// Devices are of one architecture, in order of index.
	Devices []Device `json:"devices"`
	// Notes are choices and risks that the user should hear of.
	Notes []string `json:"notes,omitempty"`
}

// Contains reports whether a device is in the pool.
func (p Pool) Contains(device Device) bool { return contains(p.Devices, device) }

// First returns the pool cut to at most limit devices. A limit of 0 keeps all.
func (p Pool) First(limit int) Pool {
	if 0 < limit && limit < len(p.Devices) {
		p.Devices = p.Devices[:limit]
	}
	return p
}

// SelectPool narrows a host by the masks in env, then by the --gpus list and the --arch name,
// either of which may be empty.
func SelectPool(host Host, env environ.Env, gpus, arch string) (Pool, error) {
	if len(host.Devices) == 0 {
		return Pool{}, host.noGPUError()
	}
	v, err := host.view(env)
	if err != nil {
		return Pool{}, err
	}
	if len(v.devices) == 0 {
		return Pool{}, maskedError(host, v, env)
	}
	allowed := filter(host.Devices, func(d Device) bool { return contains(v.devices, d) })
	if gpus != "" && gpus != "all" {
		// A list meant for the outer run is inherited by wrappers inside its leases.
		if allowed, err = selectList(host.Devices, v, gpus, env.Has(LeasedGPUs)); err != nil {
			return Pool{}, fmt.Errorf("%w --gpus %.200s: %w", ErrChoice, console.Printable(gpus), err)
		}
	}
	groups := groupByArch(allowed)
	pool := Pool{Host: host, Devices: groups[0], Notes: v.notes}
	if arch != "" {
		pool.Devices = filter(allowed, func(d Device) bool { return strings.EqualFold(d.Arch, arch) })
		if len(pool.Devices) == 0 {
			return Pool{}, archError(host, groups, arch)
		}
	} else if len(groups) > 1 {
		pool.Notes = append(pool.Notes, fmt.Sprintf("mixed host: using %s, which has the most compute units, and not %s; choose with --arch",
			describeGroups(groups[:1]), describeGroups(groups[1:])))
	}
	for _, fault := range host.Faults {
		if fault.Blocking() && fault.Vendor == pool.Devices[0].Vendor {
			return Pool{}, fault.err()
		}
		if fault.Kind != FaultWithheld {
			pool.Notes = append(pool.Notes, fault.String())
		}
	}
	pool.Notes = append(pool.Notes, pool.risks(env)...)
	return pool, nil
}

func (p Pool) risks(env environ.Env) (notes []string) {
	if models := distinctModels(p.Devices); len(models) > 1 {
		notes = append(notes, fmt.Sprintf("the %s GPUs differ (%s) and a test may get any of them; choose with --gpus",
			p.Devices[0].Arch, strings.Join(models, " or ")))
	}
	if p.Devices[0].Vendor == AMD && env.Get("HSA_CU_MASK") != "" {
		notes = append(notes, "HSA_CU_MASK names GPUs by index, and each test numbers its own from 0, so it may limit the wrong GPU; unset it or write it for GPU 0")
	}
	return notes
}

// groupByArch returns the group with the most compute units first.
func groupByArch(devices []Device) (groups [][]Device) {
	for _, device := range devices {
		if i := slices.IndexFunc(groups, func(g []Device) bool { return g[0].Arch == device.Arch }); i >= 0 {
			groups[i] = append(groups[i], device)
		} else {
			groups = append(groups, []Device{device})
		}
	}
	slices.SortStableFunc(groups, func(a, b []Device) int { return totalCUs(b) - totalCUs(a) })
	return groups
}

func totalCUs(devices []Device) (total int) {
	for _, device := range devices {
		total += max(device.CUs, 1) // an unknown count still tells a large group from a small one
	}
	return total
}

func describeGroups(groups [][]Device) string {
	parts := make([]string, len(groups))
	for i, group := range groups {
		parts[i] = fmt.Sprintf("%s (GPU %s)", group[0].Arch, Indices(group))
	}
	return strings.Join(parts, ", ")
}

func (f Fault) err() error {
	if f.Kind == FaultPermission {
		return fmt.Errorf("%w: %s", ErrPermission, f)
	}
	return errors.New(f.String())
}

func (h Host) noGPUError() error {
	if i := slices.IndexFunc(h.Faults, Fault.Blocking); i >= 0 {
		return h.Faults[i].err()
	}
	if len(h.Faults) > 0 {
		return fmt.Errorf("%w: %s", ErrNoGPU, h.Faults[0])
	}
	return fmt.Errorf("%w: neither the amdgpu nor the NVIDIA driver shows one; load the driver, give the container its devices, or try gpushard without GPUs by setting GPUSHARD_SIMULATE=4xgfx942", ErrNoGPU)
}

func maskedError(host Host, v view, env environ.Env) error {
	fix := "unset the mask or name a GPU that 'gpushard gpus' lists"
	if leased, inside := env.Lookup(LeasedGPUs); inside && leased == "" {
		fix = "this runs inside a test that leased none, so raise that test's count"
	} else if len(v.masks) > 1 && host.Devices[0].Vendor == AMD {
		fix = "the second mask counts from 0 among the GPUs that the first leaves, so set only one"
	}
	return fmt.Errorf("%w by %s (the host has %d); %s", ErrMasked, strings.Join(v.masks, " and "), len(host.Devices), fix)
}

func archError(host Host, groups [][]Device, arch string) error {
	cause := "this host has no such GPU"
	if slices.ContainsFunc(host.Devices, func(d Device) bool { return strings.EqualFold(d.Arch, arch) }) {
		cause = "the masks or --gpus leave out every such GPU"
	} else if i := slices.IndexFunc(host.Faults, Fault.Blocking); i >= 0 {
		cause = "no such GPU was found (" + host.Faults[i].String() + ")"
	}
	return fmt.Errorf("%w --arch %.40s: %s; choose from %s", ErrChoice, console.Printable(arch), cause, describeGroups(groups))
}
