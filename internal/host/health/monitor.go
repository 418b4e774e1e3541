package health

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/lease"
	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

const (
	// strikesToQuarantine is how many different tests must fault on a GPU and pass on another.
	// Two tests that hang now and then would meet on a good GPU too often.
	strikesToQuarantine = 3
	// baselineLife is how often ECC counts are read while all is well. A vendor library takes
	// longer to start than a small test takes to run.
	baselineLife = time.Minute
	// evidenceLife is how long a strike, or a rise that no failure came with, counts against a GPU.
	evidenceLife = time.Hour
	checkTimeout = time.Minute
	// minExamineTime keeps a host that was slow to stop a test from condemning a GPU unheard.
	minExamineTime = 10 * time.Second
)

// strikeRecord maps a GPU to the tests that faulted on it and passed elsewhere, and when.
var strikeRecord = lease.Record[map[string]map[string]time.Time]{Name: "strikes", Version: 1}

// Monitor gathers evidence on a host's GPUs, together with every other process that shares its
// lease directory. Its own failures are warnings: they never fail a test.
type Monitor struct {
	Host    gpu.Host
	Leases  lease.Dir
	Console *console.Console
	// Check is the user's shell command that probes one GPU, or empty.
	Check         string
	QuarantineFor time.Duration
}

// Watch is called before a test runs, so that a rise in ECC errors has something to rise from.
// It acts on a recent rise itself, which the new baseline would hide from the tests that are running.
func (m Monitor) Watch(ctx context.Context, devices []gpu.Device) {
	if m.Host.Simulated != "" {
		return
	}
	known, _ := baselineRecord.Read(m.Leases)
	if !slices.ContainsFunc(devices, func(d gpu.Device) bool { return time.Since(known[d.Card].Read).Abs() > baselineLife }) {
		return
	}
	readings := Read(m.Host, devices)
	m.saveBaselines(ctx, devices, readings)
	for i, device := range devices {
		if evidence := known[device.Card].rise(readings[i]); evidence != "" && time.Since(known[device.Card].Read) < evidenceLife {
			m.Condemn(ctx, m.onSameCard(device), evidence)
		}
	}
}

func (m Monitor) saveBaselines(ctx context.Context, devices []gpu.Device, readings []Reading) {
	m.warn(baselineRecord.Edit(ctx, m.Leases, func(known *map[string]baseline) {
		if *known == nil {
			*known = map[string]baseline{}
		}
		for i, device := range devices {
			(*known)[device.Card] = (*known)[device.Card].updated(readings[i])
		}
	}))
}

// Examine is called after a test failed, while its lease is still held. It quarantines the devices
// against which it finds evidence, and returns the first piece, or "". env is the test's, unpinned;
// with probe set, the user's check runs in it. It is over soon after by, unless that is zero.
func (m Monitor) Examine(ctx context.Context, devices []gpu.Device, env environ.Env, probe bool, by time.Time) string {
	libraryTime, checkTime := libraryPatience, checkTimeout
	if !by.IsZero() {
		left := max(time.Until(by), minExamineTime).Round(time.Second)
		libraryTime, checkTime = min(libraryTime, left), min(checkTime, left)
	}
	// The checks and the reading all run at once, since each may hang on a sick GPU.
	evidence := make([]string, len(devices))
	var checks sync.WaitGroup
	for i, device := range devices {
		if probe && m.Check != "" {
			checks.Go(func() { evidence[i] = m.probe(ctx, device, env, checkTime) })
		}
	}
	known, _ := baselineRecord.Read(m.Leases)
	readings := read("/sys", m.Host, devices, libraryTime)
	checks.Wait()
	for i, device := range devices {
		condemned := m.onSameCard(device)
		switch rise := known[device.Card].rise(readings[i]); {
		case readings[i].Lost:
			evidence[i] = "the device is lost: its driver no longer answers for it"
		case rise != "":
			evidence[i] = rise
			m.saveBaselines(ctx, devices[i:i+1], readings[i:i+1])
		default:
			condemned = devices[i : i+1]
		}
		if evidence[i] != "" {
			m.Condemn(ctx, condemned, evidence[i])
		}
	}
	return cmp.Or(evidence...)
}

// onSameCard returns a device and its fellow partitions, which share its memory and its link.
func (m Monitor) onSameCard(device gpu.Device) []gpu.Device {
	return slices.DeleteFunc(slices.Clone(m.Host.Devices), func(d gpu.Device) bool {
		return d.ID != device.ID && (d.Card != device.Card || d.Card == "")
	})
}

func (m Monitor) probe(ctx context.Context, device gpu.Device, env environ.Env, limit time.Duration) (evidence string) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	output := result.NewCapture(maxQuote)
	outcome := proc.Run(limited, proc.Command{
		Args: []string{"/bin/sh", "-c", m.Check}, Env: m.Host.Pin(env, []gpu.Device{device}),
		Stdout: output, Stderr: output, Grace: time.Second, KillWait: 2 * time.Second, Supervised: true,
	})
	// Every user of the host can read the evidence.
	said := strings.TrimSpace(console.Printable(secret.Text(secret.ValuesIn(env).Hide(output.String()))))
	switch {
	case ctx.Err() != nil || outcome.ExitCode == 0 && !outcome.Stopped:
		return ""
	case outcome.Stopped:
		return fmt.Sprintf("the health check did not finish in %s", limit)
	case outcome.Err != nil || outcome.ExitCode == result.ExitNotFound || outcome.ExitCode == result.ExitCannotExecute:
		// A mistyped command would otherwise condemn every GPU in turn.
		m.Console.Warnf("the health check could not run (exit code %d), which says nothing of the GPU; correct the health-check setting: %s", outcome.ExitCode, said)
		return ""
	}
	return strings.TrimSuffix(fmt.Sprintf("the health check exited with code %d: %s", outcome.ExitCode, said), ": ")
}

// Strike records that a test faulted or hung on a device and then passed on another.
func (m Monitor) Strike(ctx context.Context, device gpu.Device, test string) {
	var tests []string
	m.warn(strikeRecord.Edit(ctx, m.Leases, func(strikes *map[string]map[string]time.Time) {
		if *strikes == nil {
			*strikes = map[string]map[string]time.Time{}
		}
		recent := map[string]time.Time{result.CutMiddle(test, maxQuote): time.Now()}
		for name, at := range (*strikes)[device.ID] {
			if _, again := recent[name]; !again && time.Since(at) < evidenceLife {
				recent[name] = at
			}
		}
		(*strikes)[device.ID] = recent
		if tests = slices.Sorted(maps.Keys(recent)); len(tests) >= strikesToQuarantine {
			delete(*strikes, device.ID)
		}
	}))
	if len(tests) >= strikesToQuarantine {
		m.Condemn(ctx, []gpu.Device{device},
			fmt.Sprintf("%d different tests faulted on it and passed elsewhere: %s", len(tests), console.Printable(strings.Join(tests, ", "))))
	}
}

// Clear puts GPUs back into service with a clean record.
func Clear(ctx context.Context, leases lease.Dir, ids []string) error {
	err := strikeRecord.Edit(ctx, leases, func(strikes *map[string]map[string]time.Time) {
		for _, id := range ids {
			delete(*strikes, id)
		}
	})
	if err != nil {
		return err
	}
	return leases.ClearQuarantine(ctx, ids...)
}

// Condemn quarantines devices, and says so.
func (m Monitor) Condemn(ctx context.Context, devices []gpu.Device, evidence string) {
	err := Quarantine(ctx, m.Leases, devices, evidence, m.QuarantineFor)
	m.warn(err)
	if err == nil {
		m.Console.Warnf("quarantined GPU %s for %s: %s", gpu.Indices(devices), m.QuarantineFor, evidence)
	}
}

// Quarantine takes devices out of service for every process that shares the lease directory.
func Quarantine(ctx context.Context, leases lease.Dir, devices []gpu.Device, evidence string, period time.Duration) error {
	now := time.Now()
	entries := make([]lease.Quarantine, len(devices))
	for i, device := range devices {
		entries[i] = lease.Quarantine{GPU: device.ID, Evidence: evidence, Since: now, Until: now.Add(period)}
	}
	return leases.Quarantine(ctx, entries...)
}

func (m Monitor) warn(err error) {
	if err != nil {
		m.Console.Warnf("cannot record the GPUs' health: %v", err)
	}
}
