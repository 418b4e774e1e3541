package history

import (
	"context"
	"errors"

	"gpushard/internal/cache/records"
)

const recordSuffix = "-timings"

func fromCache(ctx context.Context, client *records.Client, scope records.Scope, tool string) (Timings, error) {
	record, found := client.Load(ctx, scope, tool+recordSuffix)
	if !found {
		return Timings{}, nil
	}
	timings, err := Decode(record.Data)
	timings.seenFrom("")
	return timings, err
}

// Share merges t into the cache's record of a tool's timings, which it reads afresh for what other
// machines have saved meanwhile. A record from a later release is left alone.
func (t Timings) Share(ctx context.Context, client *records.Client, scope records.Scope, tool string) {
	if len(t) == 0 {
		return
	}
	if merged, err := fromCache(ctx, client, scope, tool); !errors.As(err, &VersionError{}) {
		merged.Merge(t)
		client.Save(ctx, scope, tool+recordSuffix, merged.encodeWithin(records.MaxSize))
	}
}
