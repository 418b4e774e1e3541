package runner

import (
	"cmp"
	"context"
	"slices"

	"gpushard/internal/config"
	"gpushard/internal/engine/workaround"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/lease"
	"gpushard/internal/host/usage"
	"gpushard/internal/result"
)

// spareSlots gives a test outside the slots a share too small to matter, for a gpushard that knows nothing of such tests.
const spareSlots = 1024

// learned returns the claim with what the history suggests.
func (c claim) learned(l config.Learned) claim {
	if l.Unproven = false; l == (config.Learned{}) {
		return c
	}
	c.stated = new(c.request)
	c.request.HostMemory, c.request.HostLimit = l.HostMemory, l.HostLimit
	fits := !slices.ContainsFunc(c.candidates, func(candidate lease.GPU) bool { return candidate.VRAM < l.Memory })
	switch {
	case c.request.Count != 1 || c.request.Alone:
	case l.Spare:
		c.request.Spare, c.request.Slots = true, spareSlots
	case fits && c.shared():
		c.request.Memory, c.request.Slots = cmp.Or(c.request.Memory, l.Memory), max(c.request.Slots, l.JobsPerGPU)
	}
	return c
}

// unlearned returns the claim with the share of a GPU that the settings alone would give it.
func (c claim) unlearned() claim {
	if c.stated != nil {
		c.request.Spare, c.request.Slots, c.request.Memory = false, c.stated.Slots, c.stated.Memory
	}
	return c
}

// asTold returns the claim that a test is told it has. The history may raise the memory that its
// framework is allowed, but never lowers it, since that could change its verdict.
func (c claim) asTold(deviceMemory uint64) claim {
	told := c.unlearned()
	if c.request.Memory > deviceMemory/uint64(told.request.Slots) {
		told.request.Memory = c.request.Memory
	}
	return told
}

// hadGPUAlone reports whether no other test can have used an attempt's GPUs. In a run that learns,
// even a GPU with one slot has tests on spare cores, which may use it after all.
func (r *Runner) hadGPUAlone(job Job, c claim) bool {
	besideSpares := r.meter != nil && r.pool.Host.Simulated == "" && job.Seat == nil && !c.request.Alone && r.settings.MaxJobs == 0
	return !c.shared() && !r.outer.shared && !besideSpares
}

// GPUMemory returns what tests can have of the pool's smallest GPU, or 0 if that is unknown.
func (r *Runner) GPUMemory() uint64 {
	if len(r.pool.Devices) == 0 {
		return 0
	}
	return r.leasable(slices.MinFunc(r.pool.Devices, func(a, b gpu.Device) int { return cmp.Compare(a.VRAM, b.VRAM) })).VRAM
}

// Measure has every later attempt record what it used. Call it before the first test.
func (r *Runner) Measure(meter *usage.Meter) { r.meter = meter }

// measuredAttempt is attempt, with a record of what the test used.
func (r *Runner) measuredAttempt(ctx context.Context, job Job, c claim, group workaround.Group, retry int) (result.Attempt, []gpu.Device) {
	var used result.Usage
	execute := job.Execute
	job.Execute = func(ctx context.Context, given Attempt) Verdict {
		if given.Follow = func(int, usage.Tree) {}; r.meter != nil {
			watch := r.meter.Begin(given.Devices, job.Seat == nil && !job.Needs.Learned.Proven())
			// Samples are a large part of the cost of a short test, and tell nothing new of one that needs no GPU.
			watch.Relaxed = job.Needs.Learned.Proven() && c.request.Spare || c.request.Count == 0 && job.Usual > 0
			given.Follow = watch.Follow
			defer func() { used = watch.End() }()
		}
		return execute(ctx, given)
	}
	record, devices := r.attempt(ctx, job, c, group, retry)
	if c.stated != nil && record.Status == result.Infrastructure && len(devices) == 0 && job.Needs.Wait > 0 {
		// What was learned may be why the wait ran out.
		c = c.unlearned()
		c.request.HostMemory = 0
		record, devices = r.attempt(ctx, job, c, group, retry)
	}
	record.Usage, record.Spare = used, c.request.Spare && len(devices) > 0
	return record, devices
}
