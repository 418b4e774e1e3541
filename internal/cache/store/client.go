// Package store is a client for Bazel's caches: a directory, HTTP(S) and gRPC(S). It asks what
// a cache holds, keeps small named records there, and probes a cache for faults.
package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Patience is how long one Client waits for its cache, over all calls together. It leaves room
// within the 5 s that a bad cache may cost a build.
const Patience = 4 * time.Second

// Client uses a cache without ever failing its caller: a slow, dead or corrupt cache gives one
// warning and answers that mean "not known". It is safe for concurrent use; calls take turns.
type Client struct {
	endpoint Endpoint
	warn     func(error)

	mu       sync.Mutex
	store    store // nil until first used
	timeLeft time.Duration
	warned   bool
}

// Open returns a client, and contacts nothing yet. warn, which may be nil, is called at most once,
// with an error that names the cache and holds no secret.
func Open(endpoint Endpoint, warn func(error)) *Client {
	return &Client{endpoint: endpoint, warn: warn, timeLeft: Patience}
}

// Endpoint returns the cache that the client uses.
func (c *Client) Endpoint() Endpoint { return c.endpoint }

// Close frees the client's connections.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.store != nil {
		c.store.close()
	}
}

// use runs work within the time that is left. Time between calls, such as a whole build, is not counted.
func use[T any](ctx context.Context, c *Client, doing string, work func(context.Context, store) (T, error)) (T, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var value T
	if c.timeLeft <= 0 {
		return value, false
	}
	limited, cancel := context.WithTimeoutCause(ctx, c.timeLeft, fmt.Errorf("too slow: gave up after %v", Patience))
	defer cancel()
	start := time.Now()
	var err error
	if c.store == nil {
		c.store, err = openStore(limited, c.endpoint)
	}
	if opened := c.store; err == nil {
		value, err = abandonable(limited, func() (T, error) { return work(limited, opened) })
	}
	c.timeLeft -= time.Since(start)
	if err == nil || ctx.Err() != nil {
		return value, err == nil
	}
	if errors.Is(err, errCredentials) {
		c.timeLeft = 0 // a helper may prompt, so it is not asked twice
	}
	if !c.warned && c.warn != nil {
		c.warn(fmt.Errorf("cache %s: cannot %s: %w; 'gpushard cache probe' can tell more", c.endpoint, doing, err))
	}
	c.warned = true
	return value, false
}

// abandonable stops waiting for work when ctx ends, since a file on a dead mount heeds no context.
func abandonable[T any](ctx context.Context, work func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := work()
		done <- outcome{value, err}
	}()
	select {
	case got := <-done:
		if got.err != nil && ctx.Err() != nil {
			got.err = context.Cause(ctx)
		}
		return got.value, got.err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}
