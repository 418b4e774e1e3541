package console

import (
	"context"
	"sync"
	"time"
)

const (
	// readerPatience is how long one write may take before its reader counts as stalled.
	readerPatience = 4 * time.Second
	// maxWaiting bounds the memory that a stalled reader costs. Later writes are dropped.
	maxWaiting = 1000
)

// queue runs writes in order, each in a goroutine of its own, so that a caller can stop waiting for one.
type queue struct {
	mu sync.Mutex
	// last is closed when every write so far is done.
	last    chan struct{}
	waiting int
	// since is when the write that is under way began.
	since time.Time
}

// do returns when write is done, or the reader has stalled.
func (q *queue) do(write func()) {
	q.mu.Lock()
	if q.waiting >= maxWaiting {
		q.mu.Unlock()
		return
	}
	previous, done := q.last, make(chan struct{})
	if q.last, q.waiting = done, q.waiting+1; q.waiting == 1 {
		q.since = time.Now()
	}
	patience := readerPatience - time.Since(q.since)
	q.mu.Unlock()
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		write()
		q.mu.Lock()
		defer q.mu.Unlock()
		q.waiting, q.since = q.waiting-1, time.Now()
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}

func (q *queue) stalled() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting > 0 && time.Since(q.since) > readerPatience
}

func (q *queue) wait(ctx context.Context) {
	q.mu.Lock()
	last := q.last
	q.mu.Unlock()
	if last != nil {
		select {
		case <-last:
		case <-ctx.Done():
		}
	}
}
