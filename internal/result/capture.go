package result

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// noteRoom is the most that the note about a cut can take.
const noteRoom = 64

// Capture is an io.Writer that keeps the start and the end of a stream in bounded memory.
// It is safe for concurrent use, so stdout and stderr can share one.
type Capture struct {
	mu    sync.Mutex
	limit int
	total int64
	head  []byte
	tail  []byte // a ring once it is full, whose oldest byte is at next
	next  int
}

// NewCapture returns a Capture whose text is at most limit bytes, or 128 if that is more.
func NewCapture(limit int) *Capture {
	return &Capture{limit: max(limit, 2*noteRoom)}
}

// Write never fails.
func (c *Capture) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total += int64(len(data))
	headSize := c.limit / 2
	tailSize := c.limit - headSize
	rest := fill(&c.head, headSize, data)
	rest = fill(&c.tail, tailSize, rest)
	rest = rest[max(0, len(rest)-tailSize):]
	wrapped := copy(c.tail[c.next:], rest)
	copy(c.tail, rest[wrapped:])
	c.next = (c.next + len(rest)) % tailSize
	return len(data), nil
}

// fill grows buffer up to size from data, and returns what did not fit.
func fill(buffer *[]byte, size int, data []byte) []byte {
	n := min(size-len(*buffer), len(data))
	if len(*buffer)+n > size/8 {
		*buffer = slices.Grow(*buffer, size-len(*buffer)) // growing by steps would leave four times as much garbage
	}
	*buffer = append(*buffer, data[:n]...)
	return data[n:]
}

// String returns what was written, with a note in place of the middle if it was over the limit.
func (c *Capture) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var kept strings.Builder
	kept.Grow(len(c.head) + len(c.tail))
	for _, part := range [][]byte{c.head, c.tail[c.next:], c.tail[:c.next]} {
		kept.Write(part)
	}
	if c.total <= int64(c.limit) {
		return kept.String()
	}
	return joinEnds(kept.String(), c.total, c.limit)
}

// CutMiddle shortens text as a Capture with the same limit would.
func CutMiddle(text string, limit int) string {
	limit = max(limit, 2*noteRoom)
	if len(text) <= limit {
		return text
	}
	return joinEnds(text, int64(len(text)), limit)
}

// joinEnds joins the two ends of text, which stands for total bytes, without splitting a character.
func joinEnds(text string, total int64, limit int) string {
	keep := (limit - noteRoom) / 2
	headEnd, tailStart := keep, len(text)-keep
	for range utf8.UTFMax - 1 {
		if !utf8.RuneStart(text[headEnd]) {
			headEnd--
		}
		if !utf8.RuneStart(text[tailStart]) {
			tailStart++
		}
	}
	head, tail := text[:headEnd], text[tailStart:]
	return head + fmt.Sprintf("\n[gpushard: %d bytes cut here]\n", total-int64(len(head)+len(tail))) + tail
}
