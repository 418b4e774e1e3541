package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

// CheckAlive returns an error if no server takes a connection, or none answers within Patience. Any
// answer will do, even a refusal, so no credential helper is run. It also says how long it waited.
func CheckAlive(ctx context.Context, endpoint Endpoint) (time.Duration, error) {
	if endpoint.url == nil {
		return 0, nil
	}
	endpoint.helpers = nil
	start := time.Now()
	_, err := within(ctx, Patience, func(ctx context.Context) ([]byte, error) {
		s, err := openStore(ctx, endpoint)
		if err != nil {
			return nil, err
		}
		defer s.close()
		return s.getResult(ctx, digestOf([]byte("gpushard: is anyone there?")))
	})
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return time.Since(start), fmt.Errorf("unreachable: %w", failed.Err)
	} else if errors.Is(err, errTimeout) {
		return time.Since(start), fmt.Errorf("timed out: %w", err)
	}
	return time.Since(start), nil
}

// Spend counts time that was spent waiting for the same cache against the client's patience.
func (c *Client) Spend(waited time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timeLeft = max(c.timeLeft-waited, time.Millisecond) // enough to give up with a warning
}
