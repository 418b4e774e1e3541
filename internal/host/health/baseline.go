package health

import (
	"fmt"
	"maps"
	"time"

	"gpushard/internal/host/lease"
)

// baselineRecord maps a card to its baseline.
var baselineRecord = lease.Record[map[string]baseline]{Name: "ecc", Version: 1}

// baseline is what each of a card's counters of uncorrectable errors last said. They are kept
// apart so that one which fails to be read, and then is read again, does not look like a rise.
type baseline struct {
	Counters map[string]uint64 `json:"counters"`
	Read     time.Time         `json:"read"`
	// ECC and Source are all that release 0.1.0 keeps, which may share the lease directory.
	ECC    *uint64 `json:"ecc"`
	Source string  `json:"source"`
}

// rise describes how the count has risen since the baseline, and is empty if it has not.
func (b baseline) rise(now Reading) string {
	var added uint64
	for counter, count := range now.ECCCounters {
		if before, known := b.Counters[counter]; known && count > before {
			added += count - before
		}
	}
	if b.Counters == nil && b.ECC != nil && now.UncorrectableECC != nil && b.Source == now.Source {
		added = *now.UncorrectableECC - min(*b.ECC, *now.UncorrectableECC)
	}
	if added == 0 {
		return ""
	}
	return fmt.Sprintf("uncorrectable ECC errors rose from %d to %d", *now.UncorrectableECC-added, *now.UncorrectableECC)
}

func (b baseline) updated(now Reading) baseline {
	counters := map[string]uint64{}
	maps.Copy(counters, b.Counters)
	maps.Copy(counters, now.ECCCounters)
	// AMD SMI's total drops whenever it fails to read a block.
	if highest, known := b.Counters[amdSMICounter]; known {
		counters[amdSMICounter] = max(highest, counters[amdSMICounter])
	}
	return baseline{counters, time.Now(), now.UncorrectableECC, now.Source}
}
