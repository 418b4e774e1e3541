package checkup

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpushard/internal/host/gpu"
	"gpushard/internal/host/lease"
)

// mutexPatience is far longer than a running process holds the lease directory's mutex.
const mutexPatience = 10 * time.Second

const chooseAnotherDir = "give every caller another --lease-dir"

func (e *examination) dir() lease.Dir { return lease.Dir{Path: e.Settings.LeaseDir} }

func (e *examination) checkLeaseDir() (works bool) {
	path := e.Settings.LeaseDir
	if err := e.dir().Check(); err != nil {
		e.addExplained(LeaseDir, Error, err.Error(), chooseAnotherDir)
		return false
	}
	e.pass(LeaseDir, "%s is writable", path)
	if info, err := os.Stat(path); err == nil && (info.Mode()&fs.ModeSticky != 0 || info.Mode().Perm()&0o077 != 0o077) {
		e.add(LeaseDir, Warning, fmt.Sprintf("%s has mode %s, so other users may be unable to take leases or clear stale ones", path, info.Mode()),
			fmt.Sprintf("if the host is shared, run 'chmod 0777 %s'", path))
	}
	if resolved, _ := filepath.EvalSymlinks(path); strings.HasPrefix(resolved+"/", "/tmp/") {
		e.add(LeaseDir, Warning, path+" is under /tmp, of which sandboxes and services often get a private copy", "use a folder under /dev/shm")
	}
	return true
}

func (e *examination) checkQuarantine() {
	entries, err := e.dir().Quarantined()
	if err != nil {
		e.addExplained(Quarantine, Error, err.Error(), chooseAnotherDir)
		return
	}
	found, inPool := 0, 0
	for _, device := range e.Host.Devices {
		i := slices.IndexFunc(entries, func(entry lease.Quarantine) bool { return entry.Covers(device.ID) })
		if i < 0 {
			continue
		}
		found++
		if e.pool.Contains(device) {
			inPool++
		}
		e.add(Quarantine, Warning,
			fmt.Sprintf("GPU %d is quarantined until %s: %s", device.Index, entries[i].Until.Format(time.RFC3339), entries[i].Evidence),
			fmt.Sprintf("repair it, then run 'gpushard quarantine clear %d'", device.Index))
	}
	if found == 0 {
		e.pass(Quarantine, "no GPU is quarantined")
	} else if inPool > 0 && inPool == len(e.pool.Devices) {
		e.add(Quarantine, Error, "every GPU of the pool is quarantined, so no test can run", "see the evidence with 'gpushard quarantine list', and clear those that are sound")
	}
}

// unleased returns those of the devices that nobody holds.
func (e *examination) unleased(ctx context.Context, devices []gpu.Device) (free []gpu.Device, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, mutexPatience)
	defer cancel()
	dir, stuck := e.dir(), ""
	dir.Notify = func(message string) { stuck = message }
	tickets, err := dir.Tickets(ctx)
	if err != nil {
		e.addExplained(LeaseDir, Error, "cannot read the leases: "+cmp.Or(stuck, err.Error()), chooseAnotherDir)
		return nil, false
	}
	return slices.DeleteFunc(slices.Clone(devices), func(device gpu.Device) bool {
		return slices.ContainsFunc(tickets, func(t *lease.Ticket) bool { return t.Holds() && slices.Contains(t.Grant.GPUs, device.ID) })
	}), true
}
