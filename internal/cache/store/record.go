package store

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"gpushard/internal/base/console"
)

// MaxRecordSize is the most that Save writes and Load reads.
const MaxRecordSize = 64 << 20

const (
	// recordFormat is part of every key, so that another format never meets this one's entries.
	recordFormat = "gpushard-record-v1"
	recordOutput = "record"
)

// Record is what Load found.
type Record struct {
	Data []byte
	// Branch is the one that saved it.
	Branch string
}

// Save keeps data, which must hold no secret, as the latest record of its kind for the scope's
// branch. It reports whether it did, and does nothing when the endpoint is read-only.
// A kind is any text, such as "fingerprint" or "timings/gfx942".
func (c *Client) Save(ctx context.Context, scope Scope, kind string, data []byte) bool {
	if c.endpoint.ReadOnly {
		return false
	}
	_, saved := use(ctx, c, "save "+kind, func(ctx context.Context, s store) (struct{}, error) {
		if len(data) > MaxRecordSize {
			return struct{}{}, fmt.Errorf("%s is over the limit of %s", console.Size(uint64(len(data))), console.Size(MaxRecordSize))
		}
		return struct{}{}, newRecordKey(kind, scope.Project, scope.Branch).write(ctx, s, data)
	})
	return saved
}

// Load returns the latest record of a kind from the scope's branch, or else from its fallbacks.
// The data matches its digest, but anyone who can write to the cache may have chosen it.
func (c *Client) Load(ctx context.Context, scope Scope, kind string) (Record, bool) {
	record, _ := use(ctx, c, "load "+kind, func(ctx context.Context, s store) (*Record, error) {
		var corrupt error
		for _, branch := range append([]string{scope.Branch}, scope.Fallbacks...) {
			data, err := newRecordKey(kind, scope.Project, branch).read(ctx, s)
			switch {
			case err == nil:
				return &Record{data, branch}, corrupt
			case errors.Is(err, errCorrupt):
				corrupt = err
			case !errors.Is(err, errNotFound):
				return nil, err
			}
		}
		return nil, corrupt
	})
	if record == nil {
		return Record{}, false
	}
	return *record, true
}

// recordKey is a made-up action that nobody runs, whose one output file is the record.
type recordKey struct{ command, action message }

func newRecordKey(kind, project, branch string) recordKey {
	const arguments, outputPaths, commandDigest, inputRootDigest = 1, 7, 1, 2
	command := message{}.text(arguments, recordFormat).
		text(arguments, fmt.Sprintf("kind=%q project=%q branch=%q", kind, project, branch)).
		text(outputPaths, recordOutput)
	return recordKey{command, message{}.digest(commandDigest, digestOf(command)).digest(inputRootDigest, digestOf(nil))}
}

// write stores the entry last, so that it never names a missing blob. The API demands that the
// action and its command be stored too.
func (k recordKey) write(ctx context.Context, s store, data []byte) error {
	var group errgroup.Group
	for _, blob := range [][]byte{k.command, k.action, data} {
		if len(blob) > 0 {
			group.Go(func() error { return s.putBlob(ctx, digestOf(blob), blob) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	output := message{}.text(outputPath, recordOutput).digest(outputFileDigest, digestOf(data))
	return s.putResult(ctx, digestOf(k.action), message{}.bytes(resultOutputFiles, output))
}

func (k recordKey) read(ctx context.Context, s store) ([]byte, error) {
	result, err := s.getResult(ctx, digestOf(k.action))
	if err != nil {
		return nil, err
	}
	blobs, err := resultBlobs(result, "")
	if err != nil {
		return nil, err
	}
	parsed, _ := parseFields(result)
	output, _ := parseFields(parsed.last(resultOutputFiles))
	switch {
	case string(output.last(outputPath)) != recordOutput:
		return nil, fmt.Errorf("%w: it is not a record", errCorrupt)
	case len(blobs) == 0:
		return nil, nil
	case blobs[0].Size > MaxRecordSize:
		return nil, fmt.Errorf("%w: it is over the limit of %s", errCorrupt, console.Size(MaxRecordSize))
	}
	data, err := s.getBlob(ctx, blobs[0])
	if err == nil && digestOf(data) != blobs[0] {
		return nil, fmt.Errorf("%w: its content does not match its digest", errCorrupt)
	}
	return data, err
}
