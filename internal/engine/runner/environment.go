package runner

import (
	"fmt"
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

// allocationLimit caps each single allocation of XLA's and TensorFlow's, which their own test scripts rely on.
const allocationLimit = "TF_PER_DEVICE_MEMORY_LIMIT_MB"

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
	if value == "" {
		return outerLease{}, nil // Sscanf would panic and recover, which costs each test 0.1 ms
	}
	var ids string
	if _, err := fmt.Sscanf(value, "v1 %s %t %d %s", &outer.id, &outer.shared, &outer.memory, &ids); err != nil {
		return outerLease{}, nil
	}
	return outer, strings.Split(ids, ",")
}

// OuterLeaseID returns the ID of the lease that a process with env runs inside, or "".
func OuterLeaseID(env environ.Env) string {
	outer, _ := parseLease(env.Get(config.LeaseVariable))
	return outer.id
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
	env = r.pool.Host.Pin(outsideScript(env), devices).With(WrappedVariable, "1")
	if simulated := r.pool.Host.Simulated; simulated != "" {
		env = env.With("GPUSHARD_SIMULATE", simulated)
	}
	if held == nil || len(devices) == 0 {
		return env
	}
	c = c.asTold(r.leasable(devices[0]).VRAM)
	memory := r.outer.memory
	if c.shared() {
		if memory = c.request.Memory; memory == 0 {
			memory = r.leasable(devices[0]).VRAM / uint64(c.request.Slots)
		}
		env = tellFrameworks(r.withoutOuterLimit(env), c.request.Memory > 0, memory)
	}
	return env.With(config.LeaseDirVariable, r.leases.Path).With(config.LeaseVariable,
		fmt.Sprintf("v1 %s %t %d %s", held.ID(), c.shared() || r.outer.shared, memory, strings.Join(held.GPUs(), ",")))
}

// tellFrameworks keeps JAX and TensorFlow from taking most of a GPU at their first operation. What
// the user has set stands.
func tellFrameworks(env environ.Env, declared bool, memory uint64) environ.Env {
	// JAX is given no fraction: it refuses to start when both spellings of that are set, and a test may set either.
	if !env.Has("XLA_PYTHON_CLIENT_PREALLOCATE") && !env.Has("XLA_PYTHON_CLIENT_MEM_FRACTION") && !env.Has("XLA_CLIENT_MEM_FRACTION") {
		env = env.With("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
	}
	if !env.Has("TF_FORCE_GPU_ALLOW_GROWTH") {
		env = env.With("TF_FORCE_GPU_ALLOW_GROWTH", "true")
	}
	if !env.Has(allocationLimit) && memory > 0 {
		env = env.With(allocationLimit, allocationLimitFor(declared, memory))
	}
	return env
}

func allocationLimitFor(declared bool, memory uint64) string {
	bytes := float64(memory)
	if !declared {
		bytes *= frameworkPart
	}
	return strconv.Itoa(max(int(bytes/(1<<20)), 1))
}

// withoutOuterLimit drops the limit that was set for a shared outer lease, which would let each
// test inside it take all of it. A value that tellFrameworks could not have set is the user's.
func (r *Runner) withoutOuterLimit(env environ.Env) environ.Env {
	limit, memory := env.Get(allocationLimit), r.outer.memory
	if memory > 0 && (limit == allocationLimitFor(true, memory) || limit == allocationLimitFor(false, memory)) {
		return env.Without(allocationLimit)
	}
	return env
}

// placed returns an attempt on a lease's GPUs, and on the CPUs nearest to them if the job asks for that.
func (r *Runner) placed(job Job, held *lease.Lease) (given Attempt) {
	if held != nil {
		given.Devices, given.Lease = r.devices(held.GPUs()), held.File()
	}
	if job.Needs.NUMA {
		given.CPUs = r.nodeCPUs(given.Devices)
	}
	return given
}

// nodeCPUs returns the CPUs nearest to the devices.
func (r *Runner) nodeCPUs(devices []gpu.Device) (cpus []int) {
	for _, device := range devices {
		near, err := gpu.NodeCPUs(device.NUMANode)
		if err != nil {
			r.console.Warnf("--%s leaves the test unbound, since the CPUs of GPU %d are unknown: %v", r.settings.Spelling.Flag("numa"), device.Index, err)
			return nil
		}
		cpus = append(cpus, near...)
	}
	return cpus
}
