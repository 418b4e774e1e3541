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
	// MaxBytes is the size of the largest history that is read or written: about 800,000 tests.
	MaxBytes = 256 << 20

	// maxUsesBytes is far more than maxClasses entries take.
	maxUsesBytes = 16 << 10

	maxRuns    = 1 << 30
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
func (t Timings) Encode() []byte { return t.encodeWithin(MaxBytes) }

func (t Timings) encodeWithin(limit int) []byte {
	for {
		// Marshal fails only on a number that is not finite, which neither Decode nor After gives.
		data, _ := json.Marshal(stored{FormatVersion, FormatVersion, t})
		if len(data) < limit {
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
	file.Version = max(file.Version, file.FormatVersion)
	switch {
	case file.Version > FormatVersion:
		return Timings{}, VersionError{file.Version}
	case err != nil:
		return Timings{}, fmt.Errorf("history is damaged: %w", err)
	case file.Version != FormatVersion:
		return Timings{}, fmt.Errorf("not a history: it has no format version %d", FormatVersion)
	}
	if file.Tests == nil {
		return Timings{}, nil
	}
	latest := time.Now().Add(time.Minute).UnixMilli()
	for name, timing := range file.Tests {
		if timing.Seconds < 0 || timing.Seconds > maxSeconds {
			return Timings{}, fmt.Errorf("history is damaged: %.200q took %g seconds", name, timing.Seconds)
		}
		file.Tests[name] = timing.checked(latest)
	}
	return file.Tests, nil
}

// UnmarshalJSON keeps only the entries that can be real. An empty one takes 30 times more memory than
// text, so a history made of them could otherwise get the run killed.
func (u *Uses) UnmarshalJSON(data []byte) error {
	if len(data) > maxUsesBytes {
		return fmt.Errorf("a test has over %s of measurements", console.Size(maxUsesBytes))
	}
	var all []Use
	err := json.Unmarshal(data, &all)
	if *u = all; len(all) > maxClasses {
		*u = slices.Clone(all[:maxClasses])
	}
	return err
}

// checked returns a stored entry without what no run can have written.
func (t Timing) checked(latest int64) Timing {
	// A date from a fast clock would otherwise beat every real measurement until it came.
	if t.Measured > latest {
		t.Measured = 0
	}
	if t.Runs > maxRuns || min(t.Failures, t.Flaky) < 0 || max(t.Failures, t.Flaky) > t.Runs || len(t.Recent) > recentRuns {
		t.Outcomes = Outcomes{}
	}
	t.Uses = slices.DeleteFunc(t.Uses, func(u Use) bool {
		return max(u.Measured, u.OnGPU, u.OffGPU, u.Widened) > latest || u.GPUs < 0
	})
	if len(t.Uses) == 0 {
		t.Uses = nil
	}
	return t
}
