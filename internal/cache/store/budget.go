package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"gpushard/internal/base/console"
)

// Patience is how far a cache may fall behind its Pace. It leaves room within the 5 s that a bad
// cache may cost a build.
const Patience = 4 * time.Second

// Pace is the speed that is expected of a sound cache. With the zero value, all waiting counts.
type Pace struct {
	// Request is the time allowed for a lookup, and again for the transfer after it.
	Request time.Duration
	// BytesPerSecond earns a transfer more time as its bytes move.
	BytesPerSecond int64
}

// Budget uses a Client without ever failing its caller: a slow, dead or corrupt cache gives one
// warning and answers that mean "not there". Once the cache is Patience behind its Pace, it is not
// asked again. A Budget is safe for concurrent use, and calls that wait together are charged once.
type Budget struct {
	client   *Client
	pace     Pace
	warn     func(error)
	warnOnce sync.Once

	mu           sync.Mutex
	left         time.Duration
	chargedUntil time.Time
}

// NewBudget wraps a client. warn, which may be nil, is called at most once, with an error that
// names the cache and holds no secret.
func NewBudget(client *Client, pace Pace, warn func(error)) *Budget {
	return &Budget{client: client, pace: pace, warn: warn, left: Patience}
}

// Endpoint returns the cache that is used.
func (b *Budget) Endpoint() Endpoint { return b.client.endpoint }

// Close closes the client.
func (b *Budget) Close() { b.client.Close() }

// Get is Client.Get, and reports whether out has the entry. what names it in a warning.
// After false, a call that was given up may still write to out.
func (b *Budget) Get(ctx context.Context, what string, key Key, limit int64, out io.Writer) bool {
	return b.use(ctx, "load "+what, func(ctx context.Context, clock *callClock) error {
		return b.client.Get(ctx, key, limit, clockedWriter{out, clock})
	})
}

// Put is Client.Put, and reports whether the entry was stored. A read-only endpoint gives no warning.
func (b *Budget) Put(ctx context.Context, what string, key Key, content io.ReaderAt, size int64) bool {
	return !b.Endpoint().ReadOnly && b.use(ctx, "save "+what, func(ctx context.Context, clock *callClock) error {
		return b.client.Put(ctx, key, clockedReader{content, clock}, size)
	})
}

// Spend counts time that was spent waiting for the same cache.
func (b *Budget) Spend(waited time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.left = max(b.left-waited, time.Millisecond) // enough to give up with a warning
}

// Spent reports whether the cache has been given up.
func (b *Budget) Spent() bool { return b.timeLeft() <= 0 }

// Warn gives the budget's one warning, if that has not been given.
func (b *Budget) Warn(doing string, err error) {
	b.warnOnce.Do(func() {
		if b.warn == nil {
			return
		}
		cause := console.Printable(err.Error())
		if isAccessError(err) {
			cause += "; sent " + b.Endpoint().credentialsUsed()
		}
		b.warn(fmt.Errorf("cache %s: cannot %s: %s; 'gpushard cache probe' can tell more", b.Endpoint(), doing, cause))
	})
}

func (b *Budget) timeLeft() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.left
}

var errTooSlow = errors.New("too slow")

// use runs work within the time that is left. Time between calls, such as a whole build, is not counted.
func (b *Budget) use(ctx context.Context, doing string, work func(context.Context, *callClock) error) bool {
	left := b.timeLeft()
	if left <= 0 {
		return false
	}
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	start := time.Now()
	clock := startClock(b.pace, left, func() { cancel(fmt.Errorf("%w: gave up after %v", errTooSlow, Patience)) })
	err := abandonable(limited, func() error { return work(limited, clock) })
	due := clock.stop()
	switch {
	case ctx.Err() != nil:
		return err == nil
	case err == nil || errors.Is(err, ErrNotFound):
		if b.charge(due) {
			b.Warn(doing, fmt.Errorf("%w: gave up after %v", errTooSlow, Patience))
		}
		return err == nil
	case errors.Is(err, errTooSlow) || errors.Is(err, errCredentials): // a helper may prompt, so it is not asked twice
		b.mu.Lock()
		b.left = 0
		b.mu.Unlock()
	case errors.Is(err, errCorrupt):
		b.charge(due) // the other entries may be sound
	default:
		b.charge(start) // a failure earns no time
	}
	b.Warn(doing, err)
	return false
}

// charge settles a call that was due to end at the given time, and reports whether nothing is left.
// An early call wins time back, so that a sound cache survives the hiccups of a long build.
func (b *Budget) charge(due time.Time) (spent bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch now := time.Now(); {
	case b.left <= 0:
	case due.After(now):
		b.left = min(b.left+due.Sub(now), Patience)
	default:
		b.left -= min(now.Sub(due), now.Sub(b.chargedUntil))
		b.chargedUntil = now
	}
	return b.left <= 0
}

// abandonable stops waiting for work when ctx ends, since a file on a dead mount heeds no context.
func abandonable(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// within gives work a limit of its own.
func within(ctx context.Context, limit time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w within %v", errTimeout, limit))
	defer cancel()
	return abandonable(ctx, func() error { return work(ctx) })
}
