package history

import (
	"context"
	"errors"

	"gpushard/internal/cache/records"
)

// Share merges t into the cache's record of a tool's timings. A record from a later release is left alone.
func (t Timings) Share(ctx context.Context, client *records.Client, scope records.Scope, tool string) {
	if len(t) == 0 {
		return
	}
	merged := Timings{}
	if record, found := client.Load(ctx, scope, tool+"-timings"); found {
		var err error
		if merged, err = Decode(record.Data); errors.As(err, &VersionError{}) {
			return
		}
	}
	merged.Merge(t)
	client.Save(ctx, scope, tool+"-timings", merged.Encode())
}
