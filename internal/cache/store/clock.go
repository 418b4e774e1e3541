package store

import (
	"io"
	"sync"
	"time"
)

// callClock tracks when one call is due to end at a Pace, and rings when it is too far behind.
type callClock struct {
	pace  Pace
	grace time.Duration
	alarm *time.Timer

	mu           sync.Mutex
	due          time.Time
	transferring bool
}

func startClock(pace Pace, grace time.Duration, ring func()) *callClock {
	return &callClock{pace: pace, grace: grace, due: time.Now().Add(pace.Request), alarm: time.AfterFunc(pace.Request+grace, ring)}
}

// moved puts the due time off for bytes that were transferred. Speed is not banked, so that a
// stall at the end of a large transfer is noticed as soon as any other.
func (c *callClock) moved(bytes int) {
	if c.pace.BytesPerSecond == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	ahead := time.Until(c.due) + time.Duration(int64(bytes)*int64(time.Second)/c.pace.BytesPerSecond)
	if !c.transferring {
		c.transferring, ahead = true, ahead+c.pace.Request
	}
	ahead = min(ahead, c.pace.Request)
	c.due = time.Now().Add(ahead)
	c.alarm.Reset(ahead + c.grace)
}

func (c *callClock) stop() (due time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alarm.Stop()
	return c.due
}

type clockedWriter struct {
	out   io.Writer
	clock *callClock
}

func (w clockedWriter) Write(data []byte) (int, error) {
	w.clock.moved(len(data))
	return w.out.Write(data)
}

type clockedReader struct {
	content io.ReaderAt
	clock   *callClock
}

func (r clockedReader) ReadAt(data []byte, offset int64) (int, error) {
	r.clock.moved(len(data))
	return r.content.ReadAt(data, offset)
}
