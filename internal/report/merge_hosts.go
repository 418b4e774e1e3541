package report

import (
	"cmp"
	"fmt"
	"strings"

	"gpushard/internal/result"
)

// gpuIdentity is equal for two reports' GPUs if they are the same device.
type gpuIdentity struct {
	host, hostID, id string
	index            int
}

// gpuNames gives each GPU a Host that makes its shard file's name unique. Allocations on one
// host each count their GPUs from 0, so the second GPU 0 of "node7" is put on "node7.2".
type gpuNames struct {
	given map[gpuIdentity]string
	taken map[string]bool
}

func (n gpuNames) apply(run *result.Run) {
	name := func(gpu *result.GPU) {
		identity := gpuIdentity{host: run.Host, id: gpu.ID, index: gpu.Index}
		// An NVIDIA GPU's ID is unique in the world. Others repeat on every machine of one model.
		if !strings.HasPrefix(gpu.ID, "GPU-") && !strings.HasPrefix(gpu.ID, "MIG-") {
			identity.hostID = run.HostID
		}
		if gpu.Host = n.given[identity]; gpu.Host != "" {
			return
		}
		host := fileSafe(cmp.Or(run.Host, "unknown"))
		host = host[:min(len(host), maxFileSafe-10)]
		gpu.Host = host
		for count := 2; n.taken[shardName(*gpu)]; count++ {
			gpu.Host = fmt.Sprintf("%s.%d", host, count)
		}
		n.given[identity], n.taken[shardName(*gpu)] = gpu.Host, true
	}
	for i := range run.Pool {
		name(&run.Pool[i])
	}
	for i := range run.Quarantined {
		name(&run.Quarantined[i].GPU)
	}
	for _, test := range run.Tests {
		for _, attempt := range attemptsOfThisRun(test) {
			for i := range attempt.GPUs {
				name(&attempt.GPUs[i])
			}
		}
	}
}
