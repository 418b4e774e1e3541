package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	remote "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/errgroup"
)

// State is what a cache holds for an action.
type State int

// The states of an action.
const (
	Unknown    State = iota // the cache did not say
	Absent                  // no entry; servers that check entries also say this when a blob is gone
	Incomplete              // an entry, but some of its blobs are gone
	Present                 // an entry and its blobs
)

const parallelRequests = 16

// Check asks what the cache holds for each action. They are asked about in order until the
// budget is spent, so pass a sample, with the most wanted first.
func (b *Budget) Check(ctx context.Context, actions []Digest) []State {
	if len(actions) == 0 {
		return nil
	}
	var mu sync.Mutex // answers may still arrive after the wait is given up
	states := make([]State, len(actions))
	actions = slices.Clone(actions)
	b.use(ctx, "look up actions", func(ctx context.Context, _ *callClock) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelRequests)
		var corrupt error
		for i := 0; i < len(actions) && ctx.Err() == nil; i++ {
			group.Go(func() error {
				state, err := b.client.State(ctx, actions[i])
				mu.Lock()
				defer mu.Unlock()
				if states[i] = state; errors.Is(err, errCorrupt) {
					corrupt, err = err, nil // the other entries may be sound
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		return corrupt
	})
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(states)
}

// State asks what the cache holds for one action.
func (c *Client) State(ctx context.Context, action Digest) (State, error) {
	if !action.valid() {
		return Unknown, nil
	}
	result, err := c.GetResult(ctx, action)
	if errors.Is(err, ErrNotFound) {
		return Absent, nil
	} else if err != nil {
		return Unknown, err
	}
	blobs, err := resultBlobs(result, action.Function)
	if err != nil {
		return Unknown, err
	}
	switch complete, err := c.backend.hasBlobs(ctx, blobs); {
	case err != nil:
		return Unknown, err
	case !complete:
		return Incomplete, nil
	}
	return Present, nil
}

// resultBlobs lists the blobs that an ActionResult names. Of an output directory it gives the tree,
// not the files in it. Empty blobs need not be stored, and are left out.
func resultBlobs(result *remote.ActionResult, function string) ([]Digest, error) {
	named := []*remote.Digest{result.StdoutDigest, result.StderrDigest}
	for _, file := range result.OutputFiles {
		named = append(named, file.Digest)
	}
	for _, directory := range result.OutputDirectories {
		named = append(named, directory.TreeDigest)
	}
	var blobs []Digest
	for _, digest := range named {
		switch blob := digestFromProto(function, digest); {
		case blob.Size == 0:
		case blob.valid():
			blobs = append(blobs, blob)
		default:
			return nil, fmt.Errorf("%w: it holds a malformed digest", errCorrupt)
		}
	}
	return blobs, nil
}
