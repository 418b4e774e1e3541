package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/config"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/lease"
)

// cudaContextBytes is what a CUDA process holds beyond its allocations: 518 MiB on an H100.
const cudaContextBytes = 600 << 20

// claim is a lease request that the pool can meet, with the GPUs that could serve it.
type claim struct {
	request    lease.Request
	candidates []lease.GPU
	// locks is set when the claim is for named locks, and not for GPUs.
	locks string
	// whole says that the request is for all of the candidates, however many those are.
	whole bool
	// stated is the request that the settings alone make, if the history has changed it.
	stated *lease.Request
}

// claimFor turns needs into a claim, or says why they can never be met.
func (r *Runner) claimFor(name string, needs config.Needs) (claim, error) {
	request := lease.Request{
		Name: name, Count: needs.Count, Memory: needs.Memory, Slots: cmp.Or(needs.JobsPerGPU, r.JobsPerGPU()),
		Run: r.runID, MaxJobs: r.settings.MaxJobs, Outer: r.outer.id,
	}
	devices := r.pool.Devices
	if request.Count == 0 {
		return claim{request: request}.learned(needs.Learned), nil
	}
	if request.Count == config.CountAll {
		request.Count = max(len(devices), 1)
	}
	if needs.Exclusive || needs.Count != 1 && !r.outer.shared {
		request.Slots, request.Alone = 1, true
	}
	where, widen := "the pool", "widen the pool (--gpus, *_VISIBLE_DEVICES, TF_GPU_COUNT)"
	if r.outer.id != "" {
		where, widen = "the lease that it runs inside", "ask for more in the outer lease"
	}
	if request.Count > len(devices) {
		return claim{}, fmt.Errorf("%s needs %s, but %s has %d; lower its count or %s",
			name, console.Count(request.Count, "GPU"), where, len(devices), widen)
	}
	if needs.Arch != "" && !strings.EqualFold(needs.Arch, devices[0].Arch) {
		return claim{}, fmt.Errorf("%s needs %s, but %s is %s; choose that pool with --arch, or leave the test out of this run",
			name, console.Printable(needs.Arch), where, devices[0].Arch)
	}
	if needs.Exclusive && r.outer.shared {
		return claim{}, fmt.Errorf("%s needs a GPU to itself, but %s is shared; make the outer lease --exclusive", name, where)
	}

	c, largest := claim{request: request, whole: needs.Count == config.CountAll}, uint64(0)
	for _, device := range devices {
		candidate := r.leasable(device)
		largest = max(largest, candidate.VRAM)
		if candidate.VRAM == 0 || needs.Memory <= candidate.VRAM {
			c.candidates = append(c.candidates, candidate)
		}
	}
	if len(c.candidates) < request.Count {
		return claim{}, fmt.Errorf("%s needs %s with %s of memory, but %s has %d that large (the largest has %s); lower its memory or use larger GPUs",
			name, console.Count(request.Count, "GPU"), console.Size(needs.Memory), where, len(c.candidates), console.Size(largest))
	}
	return c.learned(needs.Learned), nil
}

// Gets says what a test with these needs would be given, or why it could not run.
func (r *Runner) Gets(needs config.Needs) string {
	c, err := r.claimFor("it", needs)
	switch {
	case err != nil:
		return "nothing: " + r.settings.Spelling.Respell(err.Error())
	case c.request.Count == 0:
		return "no GPU"
	}
	return c.describe()
}

func (r *Runner) leasable(device gpu.Device) lease.GPU {
	candidate := lease.GPU{ID: device.ID, VRAM: cmp.Or(r.outer.memory, device.VRAM), Hive: device.Hive, Node: device.NUMANode}
	if device.Vendor == gpu.NVIDIA && r.pool.Host.Simulated == "" {
		candidate.Overhead = cudaContextBytes
	}
	return candidate
}

func (c claim) shared() bool { return c.request.Count > 0 && c.request.Slots > 1 }

// alone returns the claim for whole GPUs.
func (c claim) alone() claim {
	c = c.unlearned()
	c.request.Slots, c.request.Alone, c.stated = 1, true, nil
	return c
}

func (c claim) canUse(id string) bool {
	return slices.ContainsFunc(c.candidates, func(candidate lease.GPU) bool { return candidate.ID == id })
}

// inService counts the claim's candidates that are not in quarantine.
func (r *Runner) inService(c claim) int {
	quarantined, _ := r.leases.Quarantined() // an unusable directory is reported by whoever leases
	return len(slices.DeleteFunc(slices.Clone(c.candidates), func(candidate lease.GPU) bool {
		return slices.ContainsFunc(quarantined, func(entry lease.Quarantine) bool { return entry.Covers(candidate.ID) })
	}))
}

// avoiding returns the claim without some devices, and whether it can still be met. It avoids
// their fellow partitions too where it can, since a hang takes down the whole card.
func (r *Runner) avoiding(c claim, devices []gpu.Device) (claim, bool) {
	sameCard := func(a, b gpu.Device) bool { return a.ID == b.ID || a.Card == b.Card && a.Card != "" }
	sameDevice := func(a, b gpu.Device) bool { return a.ID == b.ID }
	for _, same := range []func(a, b gpu.Device) bool{sameCard, sameDevice} {
		others := slices.DeleteFunc(slices.Clone(c.candidates), func(candidate lease.GPU) bool {
			device := r.devices([]string{candidate.ID})[0]
			return slices.ContainsFunc(devices, func(avoided gpu.Device) bool { return same(device, avoided) })
		})
		if len(others) >= c.request.Count {
			return claim{request: c.request, candidates: others, stated: c.stated}, true
		}
	}
	return c, false
}
