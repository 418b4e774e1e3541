package runner

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/base/environ"
	"gpushard/internal/config"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/lease"
)

// WrappedVariable is set for every test, so that a wrapper inside it knows that it is not the test's own.
const WrappedVariable = "GPUSHARD_WRAPPED"

// frameworkPart is how much of its share a framework's allocator is told to take. The rest is for
// the context and the libraries, which allocate on their own.
const frameworkPart = 0.8

// outerLease is the lease that this process runs inside, if id is set.
type outerLease struct {
	id     string
	shared bool
	// memory is what a shared lease has of its GPU, and 0 when that is all of it or unknown.
	memory uint64
}

// parseLease reads the value of config.LeaseVariable, and returns no IDs for any other text.
func parseLease(value string) (outer outerLease, gpuIDs []string) {
	var ids string
	if _, err := fmt.Sscanf(value, "v1 %s %t %d %s", &outer.id, &outer.shared, &outer.memory, &ids); err != nil {
		return outerLease{}, nil
	}
	return outer, strings.Split(ids, ",")
}

// enterOuterLease reads the outer lease, and narrows the pool to it even if the masks were dropped.
func enterOuterLease(env environ.Env, pool []gpu.Device) (outerLease, []gpu.Device) {
	outer, ids := parseLease(env.Get(config.LeaseVariable))
	inside := slices.DeleteFunc(slices.Clone(pool), func(d gpu.Device) bool { return !slices.Contains(ids, d.ID) })
	if len(inside) == 0 {
		return outerLease{}, pool // other GPUs altogether, such as simulated ones
	}
	return outer, inside
}

// testEnv returns env for a test that holds a lease, or that needs none if held is nil.
func (r *Runner) testEnv(env environ.Env, c claim, held *lease.Lease, devices []gpu.Device) environ.Env {
	env = r.pool.Host.Pin(env, devices).With(WrappedVariable, "1")
	if simulated := r.pool.Host.Simulated; simulated != "" {
		env = env.With("GPUSHARD_SIMULATE", simulated)
	}
	if held == nil {
		return env
	}
	memory := r.outer.memory
	if c.shared() {
		if memory = c.request.Memory; memory == 0 {
			memory = r.leasable(devices[0]).VRAM / uint64(c.request.Slots)
		}
		env = tellFrameworks(r.withoutOuterLimits(env, devices[0].VRAM), c.request, memory, devices[0].VRAM)
	}
	return env.With(config.LeaseDirVariable, r.leases.Path).With(config.LeaseVariable,
		fmt.Sprintf("v1 %s %t %d %s", held.ID(), c.shared() || r.outer.shared, memory, strings.Join(held.GPUs(), ",")))
}

// tellFrameworks keeps JAX and TensorFlow, which take most of a GPU at their first operation,
// to the test's share. What the user has set stands.
func tellFrameworks(env environ.Env, request lease.Request, memory, vram uint64) environ.Env {
	bytes, fraction := float64(memory), frameworkPart/float64(request.Slots)
	if request.Memory == 0 {
		bytes *= frameworkPart
	}
	if vram > 0 {
		fraction = bytes / float64(vram)
	}
	// JAX refuses to start when both of its spellings are set. Every release reads the older one.
	if !env.Has("XLA_PYTHON_CLIENT_MEM_FRACTION") && !env.Has("XLA_CLIENT_MEM_FRACTION") {
		env = env.With("XLA_PYTHON_CLIENT_MEM_FRACTION", strconv.FormatFloat(max(math.Floor(fraction*1e4+1e-3), 1)/1e4, 'f', -1, 64))
	}
	if !env.Has("TF_PER_DEVICE_MEMORY_LIMIT_MB") && bytes > 0 {
		env = env.With("TF_PER_DEVICE_MEMORY_LIMIT_MB", strconv.Itoa(max(int(bytes/(1<<20)), 1)))
	}
	return env
}

// withoutOuterLimits drops what tellFrameworks set for a shared outer lease, which would let each
// test inside it take all of it. A value that it could not have set is the user's.
func (r *Runner) withoutOuterLimits(env environ.Env, vram uint64) environ.Env {
	if r.outer.memory == 0 {
		return env
	}
	for _, declared := range []uint64{0, r.outer.memory} {
		for _, entry := range tellFrameworks(nil, lease.Request{Slots: 1, Memory: declared}, r.outer.memory, vram) {
			if name, value, _ := strings.Cut(entry, "="); env.Get(name) == value {
				env = env.Without(name)
			}
		}
	}
	return env
}

// nodeCPUs returns the CPUs nearest to the devices.
func (r *Runner) nodeCPUs(devices []gpu.Device) (cpus []int) {
	for _, device := range devices {
		near, err := gpu.NodeCPUs(device.NUMANode)
		if err != nil {
			r.console.Warnf("--numa leaves the test unbound, since the CPUs of GPU %d are unknown: %v", device.Index, err)
			return nil
		}
		cpus = append(cpus, near...)
	}
	return cpus
}
