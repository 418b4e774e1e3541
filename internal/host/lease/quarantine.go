package lease

import (
	"context"
	"slices"
	"time"
)

// Quarantine keeps a GPU from new leases until it expires.
type Quarantine struct {
	GPU      string    `json:"id"`
	Evidence string    `json:"evidence"`
	Since    time.Time `json:"since"`
	Until    time.Time `json:"until"`
}

var quarantineRecord = Record[[]Quarantine]{Name: "quarantine", Version: 1}

func readQuarantine(dir int, now time.Time) []Quarantine {
	return inForce(quarantineRecord.read(dir), now)
}

func inForce(entries []Quarantine, now time.Time) []Quarantine {
	return slices.DeleteFunc(entries, func(entry Quarantine) bool { return !entry.Until.After(now) })
}

// Quarantined lists the GPUs that are out of service.
func (d Dir) Quarantined() ([]Quarantine, error) {
	entries, err := quarantineRecord.Read(d)
	return inForce(entries, time.Now()), err
}

// Quarantine takes GPUs out of service. Waiters that are left with too few fail at once.
// An entry replaces an earlier one for its GPU, but never shortens it.
func (d Dir) Quarantine(ctx context.Context, added ...Quarantine) error {
	return d.editQuarantine(ctx, func(entries []Quarantine) []Quarantine {
		for _, entry := range added {
			i := slices.IndexFunc(entries, func(old Quarantine) bool { return old.GPU == entry.GPU })
			if i < 0 {
				entries = append(entries, entry)
			} else if entry.Until.After(entries[i].Until) {
				entries[i] = entry
			}
		}
		return entries
	})
}

// ClearQuarantine puts GPUs back into service.
func (d Dir) ClearQuarantine(ctx context.Context, ids ...string) error {
	return d.editQuarantine(ctx, func(entries []Quarantine) []Quarantine {
		return slices.DeleteFunc(entries, func(entry Quarantine) bool { return slices.Contains(ids, entry.GPU) })
	})
}

func (d Dir) editQuarantine(ctx context.Context, edit func([]Quarantine) []Quarantine) error {
	s, err := d.lock(ctx, "editing the quarantine")
	if err != nil {
		return err
	}
	defer s.unlock()
	if err := quarantineRecord.write(s, edit(readQuarantine(s.fd, time.Now()))); err != nil {
		return err
	}
	_, err = s.settle()
	return err
}
