package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"gpushard/internal/base/console"
)

const (
	// FormatVersion is the version of the stored form.
	FormatVersion = 1
	// MaxBytes is the size of the largest history that is read or written: about 400,000 tests.
	MaxBytes = 64 << 20

	maxSeconds = 365 * 24 * 60 * 60
)

type stored struct {
	FormatVersion int `json:"format_version"`
	// Version is the same, under the name that earlier releases wrote and read.
	Version int     `json:"version"`
	Tests   Timings `json:"tests"`
}

// VersionError reports a history that a later release wrote. Save leaves such a file alone.
type VersionError struct{ Version int }

func (e VersionError) Error() string {
	return fmt.Sprintf("history has format version %d, and this release reads version %d", e.Version, FormatVersion)
}

// Encode returns the stored form. Past MaxBytes it leaves out the tests measured longest ago.
func (t Timings) Encode() []byte {
	for {
		// Marshal fails only on a number that is not finite, which neither Decode nor FromTests gives.
		data, _ := json.Marshal(stored{FormatVersion, FormatVersion, t})
		if len(data) < MaxBytes {
			return append(data, '\n')
		}
		t = t.Latest(len(t) * 3 / 4)
	}
}

// Latest returns the n tests that were measured last.
func (t Timings) Latest(n int) Timings {
	names := slices.SortedFunc(maps.Keys(t), func(a, b string) int {
		return cmp.Or(cmp.Compare(t[b].Measured, t[a].Measured), cmp.Compare(a, b))
	})
	latest := Timings{}
	for _, name := range names[:min(n, len(names))] {
		latest[name] = t[name]
	}
	return latest
}

// Decode reads the stored form. The timings are never nil, and are empty on an error.
func Decode(data []byte) (Timings, error) {
	if len(data) > MaxBytes {
		return Timings{}, fmt.Errorf("history is larger than %s", console.Size(MaxBytes))
	}
	var file stored
	err := json.Unmarshal(data, &file)
	switch {
	case file.Version > FormatVersion:
		return Timings{}, VersionError{file.Version}
	case err != nil:
		return Timings{}, fmt.Errorf("history is damaged: %w", err)
	case file.Version != FormatVersion:
		return Timings{}, fmt.Errorf("not a history: it has no format version %d", FormatVersion)
	}
	timings, now := make(Timings, len(file.Tests)), time.Now().UnixMilli()
	for name, timing := range file.Tests {
		if timing.Seconds < 0 || timing.Seconds > maxSeconds {
			return Timings{}, fmt.Errorf("history is damaged: %q took %g seconds", name, timing.Seconds)
		}
		// A date from a fast clock would otherwise beat every real measurement until it came.
		if timing.Measured > now+time.Minute.Milliseconds() {
			timing.Measured = 0
		}
		timings[name] = timing
	}
	return timings, nil
}
