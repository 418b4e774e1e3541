package lease

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Quarantine keeps a GPU from new leases until it expires.
type Quarantine struct {
	GPU      string    `json:"id"`
	Evidence string    `json:"evidence"`
	Since    time.Time `json:"since"`
	Until    time.Time `json:"until"`
}

// AnyGPU is the GPU of the entry that stands for a damaged quarantine file, which might have named any.
const AnyGPU = "*"

// Covers reports whether the entry keeps a GPU out of service.
func (q Quarantine) Covers(id string) bool { return q.GPU == id || q.GPU == AnyGPU && !isLock(id) }

var quarantineRecord = Record[[]Quarantine]{Name: "quarantine", Version: 1}

func readQuarantine(dir int, now time.Time) (entries []Quarantine) {
	var file unix.Stat_t
	// A link or the like was planted, and never held a record.
	if unix.Fstatat(dir, quarantineRecord.file(), &file, unix.AT_SYMLINK_NOFOLLOW) != nil || file.Mode&unix.S_IFMT != unix.S_IFREG || file.Nlink > 1 {
		return nil
	}
	if json.Unmarshal(readFile(dir, quarantineRecord.file()), &entries) != nil {
		return []Quarantine{{
			GPU: AnyGPU, Since: time.Unix(file.Mtim.Unix()), Until: now.AddDate(1, 0, 0),
			Evidence: "the file " + quarantineRecord.file() + " in the lease directory is damaged, so any GPU may be sick; " +
				"check them, then run 'gpushard quarantine clear'",
		}}
	}
	return slices.DeleteFunc(entries, func(entry Quarantine) bool { return !entry.Until.After(now) })
}

// Quarantined lists the entries that are in force.
func (d Dir) Quarantined() ([]Quarantine, error) {
	fd, err := d.open()
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	return readQuarantine(fd, time.Now()), nil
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
