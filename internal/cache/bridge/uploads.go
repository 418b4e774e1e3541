package bridge

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/store"
)

const (
	parallelUploads = 16
	// maxBacklog bounds the memory of entries that wait for a link slower than the compilers.
	maxBacklog    = 2 * MaxEntrySize
	finishTimeout = 15 * time.Second
)

// uploads stores entries behind the build.
type uploads struct {
	budget *store.Budget
	// ctx ends when the run stops waiting for them.
	ctx     context.Context
	abandon context.CancelFunc
	slots   chan struct{}
	running sync.WaitGroup

	mu sync.Mutex
	// pending holds each entry's newest content until that has been sent.
	pending  map[store.Key]*[]byte
	backlog  int
	stored   int64
	finished bool
}

func newUploads(budget *store.Budget) *uploads {
	ctx, abandon := context.WithCancel(context.Background())
	return &uploads{budget: budget, ctx: ctx, abandon: abandon, slots: make(chan struct{}, parallelUploads), pending: map[store.Key]*[]byte{}}
}

// waiting returns an entry that the cache does not have yet.
func (u *uploads) waiting(key store.Key) ([]byte, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if data := u.pending[key]; data != nil {
		return *data, true
	}
	return nil, false
}

func (u *uploads) add(key store.Key, data []byte) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.finished:
	case u.backlog+len(data) > maxBacklog:
		u.budget.Warn("save every compile", fmt.Errorf("too slow: %s are waiting to be uploaded", console.Size(uint64(u.backlog))))
	default:
		u.backlog += len(data)
		u.pending[key] = &data
		u.running.Go(func() { u.send(key, &data) })
	}
}

func (u *uploads) send(key store.Key, data *[]byte) {
	u.slots <- struct{}{}
	stored := u.ctx.Err() == nil && u.budget.Put(u.ctx, entryName, key, bytes.NewReader(*data), int64(len(*data)))
	<-u.slots
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.pending[key] == data {
		delete(u.pending, key)
	}
	if u.backlog -= len(*data); stored {
		u.stored++
	}
}

// finish takes no more entries, sends the rest if asked to, and returns how many were stored in all.
func (u *uploads) finish(ctx context.Context, sendRest bool) int64 {
	u.mu.Lock()
	u.finished = true
	u.mu.Unlock()
	defer u.abandon()
	if !sendRest {
		u.abandon()
	}
	defer context.AfterFunc(ctx, u.abandon)()
	defer time.AfterFunc(finishTimeout, func() {
		u.budget.Warn("save every compile", fmt.Errorf("too slow: gave up %v after the build", finishTimeout))
		u.abandon()
	}).Stop()
	u.running.Wait()
	return u.stored
}
