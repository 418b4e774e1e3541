package health

import (
	"context"
	"maps"
	"time"

	"gpushard/internal/host/gpu"
	"gpushard/internal/host/lease"
	"gpushard/internal/result"
)

// maxTimeouts bounds the record, which every test's wrapper reads.
const maxTimeouts = 256

// timeout is a test's latest run that had to be stopped.
type timeout struct {
	// GPU is empty once the test has timed out on two, which points at the test.
	GPU   string        `json:"gpu"`
	After time.Duration `json:"after"`
	At    time.Time     `json:"at"`
}

func (t timeout) isRecent() bool { return time.Since(t.At).Abs() < evidenceLife }

// timeoutRecord is by test. It is shared because under Bazel a test's next attempt is another process.
var timeoutRecord = lease.Record[map[string]timeout]{Name: "timeouts", Version: 1}

// TimedOut records that a test ran out of time on a device, and said nothing of why.
func (m Monitor) TimedOut(ctx context.Context, device gpu.Device, test string, after time.Duration) {
	key := result.CutMiddle(test, maxQuote)
	m.warn(timeoutRecord.Edit(ctx, m.Leases, func(timeouts *map[string]timeout) {
		if *timeouts == nil {
			*timeouts = map[string]timeout{}
		}
		maps.DeleteFunc(*timeouts, func(_ string, t timeout) bool { return !t.isRecent() })
		latest := timeout{device.ID, after, time.Now()}
		earlier, again := (*timeouts)[key]
		if again && earlier.GPU != device.ID {
			latest.GPU = ""
		}
		if again || len(*timeouts) < maxTimeouts {
			(*timeouts)[key] = latest
		}
	}))
}

// TimedOutOn returns the ID of the one GPU on which a test has lately timed out, or "".
func (m Monitor) TimedOutOn(test string) string {
	timeouts, _ := timeoutRecord.Read(m.Leases)
	if last := timeouts[result.CutMiddle(test, maxQuote)]; last.isRecent() {
		return last.GPU
	}
	return ""
}

// Passed settles a test's earlier timeout. A pass on another GPU in under half the time is a strike
// against the first. A slower one shows only that the test is close to its limit.
func (m Monitor) Passed(ctx context.Context, device gpu.Device, test string, took time.Duration) {
	key := result.CutMiddle(test, maxQuote)
	if timeouts, _ := timeoutRecord.Read(m.Leases); !timeouts[key].isRecent() {
		return
	}
	var last timeout
	m.warn(timeoutRecord.Edit(ctx, m.Leases, func(timeouts *map[string]timeout) {
		last = (*timeouts)[key]
		delete(*timeouts, key)
	}))
	for _, suspect := range m.Host.Devices {
		if suspect.ID == last.GPU && suspect.ID != device.ID && took < last.After/2 {
			m.Strike(ctx, suspect, test)
		}
	}
}
