package worker

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/console"
	"gpushard/internal/host/proc"
)

const (
	// maxMessageBytes bounds a list of tests and one test's output, which the tool holds in memory too.
	maxMessageBytes = 1 << 30
	maxBlobs        = 16
)

// Message is a line of JSON, followed by the byte strings whose sizes it lists.
// gpushard_hooks/channel.py is the other end.
type Message struct {
	Kind  string          `json:"kind"`
	Body  json.RawMessage `json:"body"`
	Sizes []int           `json:"sizes,omitempty"`
	// Files counts the descriptors that travel with the message. Only this side sends any.
	Files int      `json:"files,omitempty"`
	Blobs [][]byte `json:"-"`
}

// Decode reads the message's body.
func (m Message) Decode(body any) error {
	if err := json.Unmarshal(m.Body, body); err != nil {
		return fmt.Errorf("the test runner sent a bad %q message: %w", m.Kind, err)
	}
	return nil
}

func readMessage(reader *bufio.Reader) (m Message, err error) {
	var line []byte
	for more := true; more; {
		var part []byte
		if part, more, err = reader.ReadLine(); err != nil {
			return m, err
		}
		if line = append(line, part...); len(line) > maxMessageBytes {
			return m, errTooLarge()
		}
	}
	if err := json.Unmarshal(line, &m); err != nil {
		return m, fmt.Errorf("the test runner sent a bad message: %w", err)
	}
	for _, size := range m.Sizes {
		if size < 0 || size > maxMessageBytes || len(m.Blobs) == maxBlobs {
			return m, errTooLarge()
		}
		blob, err := io.ReadAll(io.LimitReader(reader, int64(size)))
		if err == nil && len(blob) < size {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return m, err
		}
		m.Blobs = append(m.Blobs, blob)
	}
	return m, nil
}

func errTooLarge() error {
	return fmt.Errorf("the test runner sent more than the limit of %s at once", console.Size(maxMessageBytes))
}

// HungUp reports whether a channel's error means only that one of its ends was closed.
func HungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// Channel is a connection to a tool or to one of its workers. Any goroutine may send; one receives.
type Channel struct {
	conn    *net.UnixConn
	reader  *bufio.Reader
	sending sync.Mutex
}

// NewChannel takes over a connection.
func NewChannel(conn *net.UnixConn) *Channel {
	return &Channel{conn: conn, reader: bufio.NewReader(conn)}
}

// Close hangs up, which also ends a Send or Receive that is waiting.
func (c *Channel) Close() { _ = c.conn.Close() }

// HasHungUp reports whether either end is closed, even if messages remain to be received.
func (c *Channel) HasHungUp() bool {
	hungUp, err := proc.Poll(c.conn, unix.POLLRDHUP)
	return hungUp || errors.Is(err, net.ErrClosed)
}

// Receive waits for the next message.
func (c *Channel) Receive() (Message, error) { return readMessage(c.reader) }

// Send writes a message. It waits while the other end is not reading.
func (c *Channel) Send(kind string, body any, blobs ...[]byte) error {
	return c.send(kind, body, nil, blobs)
}

func (c *Channel) send(kind string, body any, files []*os.File, blobs [][]byte) (err error) {
	m := Message{Kind: kind}
	if m.Body, err = json.Marshal(body); err != nil {
		return err
	}
	for _, blob := range blobs {
		m.Sizes = append(m.Sizes, len(blob))
	}
	var rights []byte
	rights, m.Files = proc.Rights(files...)
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	data = append(data, '\n')
	for _, blob := range blobs {
		data = append(data, blob...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	written, _, err := c.conn.WriteMsgUnix(data, rights, nil)
	if err == nil && written < len(data) {
		_, err = c.conn.Write(data[written:])
	}
	return err
}
