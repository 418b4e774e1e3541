package worker

import (
	"context"
	"sync"
)

// Pool keeps workers between tests, and replaces those that end. It is safe for concurrent use.
type Pool struct {
	// New makes a worker when none is idle.
	New func(context.Context) (*Worker, error)

	mutex sync.Mutex
	idle  []*Worker
}

// Take returns an idle worker, or a new one. One that died while idle is no test's fault, and is dropped.
func (p *Pool) Take(ctx context.Context) (*Worker, error) {
	for w := p.pop(); w != nil; w = p.pop() {
		if !w.Ended() {
			return w, nil
		}
		w.Stop()
	}
	return p.New(ctx)
}

// Put gives back a worker, which may be nil or have ended.
func (p *Pool) Put(w *Worker) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if w != nil {
		p.idle = append(p.idle, w)
	}
}

// Close stops the idle workers, all at once.
func (p *Pool) Close() {
	var stopping sync.WaitGroup
	for w := p.pop(); w != nil; w = p.pop() {
		stopping.Go(func() { w.Stop() })
	}
	stopping.Wait()
}

func (p *Pool) pop() (w *Worker) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		w, p.idle = p.idle[last], p.idle[:last]
	}
	return w
}
