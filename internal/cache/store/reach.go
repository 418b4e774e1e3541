package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// CheckAlive returns an error if no server takes a connection, or none answers within Patience. Any
// answer will do, even a refusal, so no helper or token server is asked. It also says how long it waited.
func CheckAlive(ctx context.Context, endpoint Endpoint) (time.Duration, error) {
	if endpoint.url == nil {
		return 0, nil
	}
	endpoint.helpers, endpoint.google = nil, googleOptions{}
	client := NewClient(endpoint)
	defer client.Close()
	start := time.Now()
	err := within(ctx, Patience, func(ctx context.Context) error {
		_, err := client.GetResult(ctx, digestOf(sha256Function, []byte("gpushard: is anyone there?")))
		return err
	})
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return time.Since(start), fmt.Errorf("unreachable: %w", failed.Err)
	} else if errors.Is(err, errTimeout) {
		return time.Since(start), fmt.Errorf("timed out: %w", err)
	}
	return time.Since(start), nil
}

// WatchForHang asks a cache in the background whether it answers, and warns if it does not within
// Patience. A refused connection is no hang: it costs Bazel no time, and tools/bazel may yet start
// the server. The function returned ends the watch, and reports whether it warned.
func WatchForHang(endpoint Endpoint, warn func(error)) (stop func() (hung bool)) {
	ctx, cancel := context.WithCancel(context.Background())
	hung := make(chan bool, 1)
	go func() {
		_, err := CheckAlive(ctx, endpoint)
		if errors.Is(err, errTimeout) {
			warn(fmt.Errorf("cache %s: %w; Bazel will wait --remote_timeout (60 s by default) for each try of each action. "+
				"Pass --remote_cache= to build without it; 'gpushard cache probe' can tell more", endpoint, err))
		}
		hung <- errors.Is(err, errTimeout)
	}()
	return sync.OnceValue(func() bool {
		cancel()
		return <-hung
	})
}
