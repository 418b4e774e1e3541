package runner

import (
	"slices"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/result"
)

// Describe adds the pool, its quarantine and the use of each workaround to a record that has its tests.
func (r *Runner) Describe(run *result.Run) {
	run.HostID, run.Simulated, run.JobsPerGPU, run.Pool = hostID(), r.pool.Host.Simulated, max(run.JobsPerGPU, r.JobsPerGPU()), nil
	run.GPUMemory = r.GPUMemory()
	for _, device := range r.pool.Devices {
		run.Pool = append(run.Pool, device.Record())
	}
	run.End, run.Quarantined, run.Workarounds = time.Now(), r.Quarantined(), nil
	for _, w := range r.settings.Workarounds {
		entry := result.Workaround{Name: w.Name, Reason: w.Reason, Expires: w.Expires, Expired: w.Expired(run.End)}
		for _, test := range run.Tests {
			applied := slices.ContainsFunc(test.Attempts, func(a result.Attempt) bool { return slices.Contains(a.Workarounds, w.Name) })
			if applied || (test.Cached || test.Status == result.NotRun) && w.Matches(test.Name) {
				entry.Uses++
			}
		}
		if entry.Uses == 0 && r.settings.Trial.ID != "" {
			continue // a trial holds one workaround back and skips the others' tests, so no use means nothing
		}
		run.Workarounds = append(run.Workarounds, entry)
	}
}

// Quarantined lists the pool's GPUs that are out of service.
func (r *Runner) Quarantined() (all []result.Quarantine) {
	entries, _ := r.leases.Quarantined() // an unusable directory has been reported by whoever leased
	for _, entry := range entries {
		for _, device := range r.pool.Devices {
			if entry.Covers(device.ID) {
				all = append(all, result.Quarantine{GPU: device.Record(), Evidence: console.Printable(entry.Evidence), Until: entry.Until})
			}
		}
	}
	return all
}
