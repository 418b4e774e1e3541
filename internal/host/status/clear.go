package status

import (
	"slices"

	"gpushard/internal/host/gpu"
	"gpushard/internal/host/lease"
)

// IDsToClear returns the GPUs that args name or, with none, those in quarantine. It also takes the ID
// of a quarantined GPU that discovery no longer finds.
func IDsToClear(host gpu.Host, entries []Quarantine, args []string) (ids []string, err error) {
	for _, entry := range entries {
		// A user who is trying things on simulated GPUs does not mean the real ones.
		if slices.Contains(args, entry.GPU) || len(args) == 0 && (host.Simulated == "" || entry.Index != nil || entry.GPU == lease.AnyGPU) {
			ids = append(ids, entry.GPU)
		}
	}
	for _, arg := range args {
		if slices.Contains(ids, arg) {
			continue
		}
		devices, err := host.Find(arg)
		if err != nil {
			return nil, err
		}
		for _, device := range devices {
			ids = append(ids, device.ID)
		}
	}
	return ids, nil
}
