package secret

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"sync"
)

// maxLine is how much of an unfinished line a Writer holds back.
const maxLine = 1 << 20

// Writer hides the secrets in a stream, a line at a time. It is safe for concurrent use.
type Writer struct {
	mu      sync.Mutex
	values  Values
	out     io.Writer
	pending []byte
}

// Writer returns a writer that passes what may be stored on to out. Close it to pass on the last line.
func (v Values) Writer(out io.Writer) *Writer { return &Writer{values: v, out: out} }

func (w *Writer) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = append(w.pending, data...)
	complete := 0
	if last := bytes.LastIndexByte(data, '\n'); last >= 0 {
		complete = len(w.pending) - len(data) + last + 1
	}
	if len(w.pending) > maxLine {
		// No token holds a space, so that is the safest place to break a very long line.
		complete = cmp.Or(complete, bytes.LastIndexAny(w.pending, " \r")+1, len(w.pending))
	} else if bytes.Count(w.pending, []byte("PRIVATE KEY-----"))%2 == 1 {
		complete = 0 // a key's lines are known only by the lines around them
	}
	return len(data), w.pass(complete)
}

// Close passes on what was held back. It does not close the writer underneath.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pass(len(w.pending))
}

func (w *Writer) pass(length int) error {
	if length == 0 {
		return nil
	}
	text := w.values.Hide(string(w.pending[:length]))
	w.pending = slices.Delete(w.pending, 0, length)
	_, err := io.WriteString(w.out, text)
	return err
}
