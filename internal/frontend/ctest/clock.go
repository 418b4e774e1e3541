package ctest

import (
	"bytes"
	"context"
	"time"
)

// matchClock keeps the time of a test with TIMEOUT_AFTER_MATCH, whose limit starts afresh when its
// output matches. It is written to after output is.
type matchClock struct {
	test    *test
	output  *bytes.Buffer
	timer   *time.Timer
	matched bool
}

func (c *matchClock) Write(data []byte) (int, error) {
	if !c.matched && bytes.IndexByte(data, '\n') >= 0 {
		if _, c.matched = firstMatch(c.test.AfterMatch.Regex, asCtestReads(c.output.Bytes())); c.matched {
			c.timer.Reset(seconds(c.test.AfterMatch.Timeout))
		}
	}
	return len(data), nil
}

// startMatchClock returns a context that ends when the test's time is up.
func startMatchClock(ctx context.Context, t *test, limit time.Duration, output *bytes.Buffer) (context.Context, *matchClock) {
	ctx, timeOut := context.WithCancel(ctx)
	if limit == 0 {
		limit = seconds(noTimeout)
	}
	return ctx, &matchClock{test: t, output: output, timer: time.AfterFunc(limit, timeOut)}
}
