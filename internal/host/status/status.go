// Package status gathers and shows who holds and awaits a host's GPUs.
package status

import (
	"context"
	"slices"
	"time"

	"gpushard/internal/host/gpu"
	"gpushard/internal/host/health"
	"gpushard/internal/host/lease"
)

const formatVersion = 1

// Status is the host at one moment.
type Status struct {
	FormatVersion int `json:"format_version"`
	// Version is the released name of FormatVersion.
	Version   int       `json:"version"`
	Time      time.Time `json:"time"`
	LeaseDir  string    `json:"lease_dir"`
	Simulated string    `json:"simulated,omitempty"`
	GPUs      []GPU     `json:"gpus"`
	// Holders and Waiters include those of GPUs that this process cannot see.
	Holders    []Caller     `json:"holders"`
	Waiters    []Caller     `json:"waiters"`
	Quarantine []Quarantine `json:"quarantine"`
}

// GPU is one device's state.
type GPU struct {
	Index int    `json:"index"`
	ID    string `json:"id"`
	Arch  string `json:"arch"`
	VRAM  uint64 `json:"vram_bytes"`
	// Leased is the fraction of its slots that is held.
	Leased float64 `json:"leased"`
	health.Reading
	// UnleasedMemory marks memory in use on a GPU that nobody has leased.
	UnleasedMemory bool `json:"unleased_memory"`
	Quarantined    bool `json:"quarantined"`
}

// Caller is a holder or a waiter.
type Caller struct {
	Name   string  `json:"name"`
	PID    int     `json:"pid"`
	UID    int     `json:"uid"`
	Count  int     `json:"count"`
	Share  float64 `json:"share"`
	Memory uint64  `json:"memory_bytes,omitempty"`
	// GPUs are the IDs of what a holder has.
	GPUs []string `json:"gpus,omitempty"`
	// Nested marks a caller that runs inside another's lease.
	Nested bool `json:"nested,omitempty"`
	// Since is when it got its lease, or began to wait.
	Since time.Time `json:"since"`
	// Locks is set, and Count is 0, for a test's hold on named locks. Its GPUs have an entry of their own.
	Locks []string `json:"locks,omitempty"`
}

// Quarantine is a GPU out of service.
type Quarantine struct {
	// Index is nil for a GPU that this process cannot see.
	Index *int `json:"index"`
	lease.Quarantine
}

// Read takes the host's status.
func Read(ctx context.Context, host gpu.Host, leases lease.Dir) (Status, error) {
	// A test that ends or starts during the readings is no stray, so the leases are read on both sides.
	earlier, err := leases.Tickets(ctx)
	if err != nil {
		return Status{}, err
	}
	readings := health.Read(host, host.Devices)
	tickets, err := leases.Tickets(ctx)
	if err != nil {
		return Status{}, err
	}
	s := Status{
		FormatVersion: formatVersion, Version: formatVersion, Time: time.Now(), LeaseDir: leases.Path, Simulated: host.Simulated,
		GPUs: []GPU{}, Holders: []Caller{}, Waiters: []Caller{},
	}
	if s.Quarantine, err = Quarantined(host, leases); err != nil {
		return Status{}, err
	}
	for _, ticket := range tickets {
		caller := Caller{
			Name: ticket.Name, PID: ticket.PID, UID: ticket.UID, Count: ticket.Count, Share: 1 / float64(ticket.Slots),
			Memory: ticket.Memory, Since: ticket.Queued,
			Nested: slices.ContainsFunc(tickets, func(outer *lease.Ticket) bool { return outer.ID == ticket.Outer }),
		}
		if ticket.Holds() {
			caller.GPUs, caller.Since = ticket.Grant.GPUs, ticket.Grant.At
		}
		if caller.Locks = ticket.Locks(); caller.Locks != nil {
			caller.Count, caller.GPUs = 0, nil
		}
		if ticket.Holds() {
			s.Holders = append(s.Holders, caller)
		} else {
			s.Waiters = append(s.Waiters, caller)
		}
	}
	for i, device := range host.Devices {
		state := GPU{Index: device.Index, ID: device.ID, Arch: device.Arch, VRAM: device.VRAM, Reading: readings[i]}
		for _, holder := range s.Holders {
			if !holder.Nested && slices.Contains(holder.GPUs, device.ID) {
				state.Leased += holder.Share
			}
		}
		heldEarlier := slices.ContainsFunc(earlier, func(t *lease.Ticket) bool { return t.Holds() && slices.Contains(t.Grant.GPUs, device.ID) })
		state.UnleasedMemory = state.Leased == 0 && !heldEarlier && readings[i].HoldsMemory()
		state.Quarantined = slices.ContainsFunc(s.Quarantine, func(q Quarantine) bool { return q.Covers(device.ID) })
		s.GPUs = append(s.GPUs, state)
	}
	return s, nil
}

// Quarantined lists the GPUs that are out of service, with their indices on this host.
func Quarantined(host gpu.Host, leases lease.Dir) ([]Quarantine, error) {
	entries, err := leases.Quarantined()
	all := make([]Quarantine, len(entries))
	for i, entry := range entries {
		all[i].Quarantine = entry
		if at := slices.IndexFunc(host.Devices, func(d gpu.Device) bool { return d.ID == entry.GPU }); at >= 0 {
			all[i].Index = &host.Devices[at].Index
		}
	}
	return all, err
}
