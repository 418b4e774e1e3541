package store

import (
	"context"
	"errors"
	"slices"
	"sync"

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
// client's patience ends, so pass a sample, with the most wanted first.
func (c *Client) Check(ctx context.Context, actions []Digest) []State {
	if len(actions) == 0 {
		return nil
	}
	var mu sync.Mutex // answers may still arrive after the wait is given up
	states := make([]State, len(actions))
	actions = slices.Clone(actions)
	use(ctx, c, "look up actions", func(ctx context.Context, s store) (struct{}, error) {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelRequests)
		var corrupt error
		for i := 0; i < len(actions) && ctx.Err() == nil; i++ {
			group.Go(func() error {
				state, err := checkAction(ctx, s, actions[i])
				mu.Lock()
				defer mu.Unlock()
				if states[i] = state; errors.Is(err, errCorrupt) {
					corrupt, err = err, nil // the other entries may be sound
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return struct{}{}, err
		}
		return struct{}{}, corrupt
	})
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(states)
}

func checkAction(ctx context.Context, s store, action Digest) (State, error) {
	if !action.valid() {
		return Unknown, nil
	}
	result, err := s.getResult(ctx, action)
	if errors.Is(err, errNotFound) {
		return Absent, nil
	} else if err != nil {
		return Unknown, err
	}
	blobs, err := resultBlobs(result, action.Function)
	if err != nil {
		return Unknown, err
	}
	switch complete, err := s.hasBlobs(ctx, blobs); {
	case err != nil:
		return Unknown, err
	case !complete:
		return Incomplete, nil
	}
	return Present, nil
}
