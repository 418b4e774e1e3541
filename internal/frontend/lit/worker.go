package lit

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// stopPatience is how long a worker has to end its test and answer. Then lit kills it.
const stopPatience = 700 * time.Millisecond

// worker is a fork of lit that runs one attempt at a time.
type worker struct {
	id      int
	channel *channel
	// spent marks a worker that has died or been told to stop.
	spent bool
}

// request is one attempt, as a worker takes it.
type request struct {
	Test int `json:"test"`
	changes
	CPUs []int `json:"cpus,omitempty"`
}

// execution is what lit made of one attempt.
type execution struct {
	Code    string `json:"code"`
	Failure bool   `json:"failure"`
	// OtherGroup marks a single googletest case that the attempt's filter left out.
	OtherGroup bool `json:"other_group"`

	label  string
	output []byte
	// state is lit's own result, pickled, and cases are googletest's. Both are empty if lit gave none.
	state, cases []byte
}

// takeWorker returns an idle worker, or has lit fork one.
func (c *conversation) takeWorker(ctx context.Context) (*worker, error) {
	c.mu.Lock()
	if n := len(c.idle); n > 0 {
		w := c.idle[n-1]
		c.idle = c.idle[:n-1]
		c.mu.Unlock()
		if w.channel.hungUp() { // killed while it was idle, which is no test's fault
			c.bury(w)
			return c.takeWorker(ctx)
		}
		return w, nil
	}
	c.mu.Unlock()

	channel, theirs, err := newChannelPair()
	if err != nil {
		return nil, err
	}
	w := &worker{id: int(c.serial.Add(1)), channel: channel}
	err = errors.Join(c.channel.send("fork", map[string]int{"worker": w.id}, theirs), theirs.Close())
	if err == nil {
		stop := context.AfterFunc(ctx, func() { _ = channel.Close() })
		_, err = channel.receive()
		stop()
	}
	if err != nil {
		_ = channel.Close()
		return nil, errors.New("lit could not start a worker")
	}
	return w, nil
}

func (c *conversation) putWorker(w *worker) {
	if w.spent {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, w)
}

// bury has lit kill a worker and all that its test started, and returns the signal it died of.
func (c *conversation) bury(w *worker) syscall.Signal {
	w.spent = true
	_ = w.channel.Close()
	return syscall.Signal(c.call("bury", map[string]any{"worker": w.id}))
}

// run has the worker run an attempt, and hangs up to stop it when ctx ends. The worker and the
// test inherit the lease's file, so the lease outlasts them even if litshim is killed.
func (w *worker) run(ctx context.Context, r request, lease *os.File) (ran execution, err error) {
	if err := w.channel.send("run", r, lease); err != nil {
		return ran, err
	}
	stop := context.AfterFunc(ctx, func() {
		_ = w.channel.CloseWrite()
		_ = w.channel.SetReadDeadline(time.Now().Add(stopPatience))
	})
	reply, err := w.channel.receive()
	w.spent = !stop()
	if err != nil {
		return ran, err
	}
	if len(reply.blobs) != 3 {
		return ran, errors.New("lit's worker sent a bad result")
	}
	ran.output, ran.state, ran.cases = reply.blobs[0], reply.blobs[1], reply.blobs[2]
	return ran, reply.decode(&ran)
}
