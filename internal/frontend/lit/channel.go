package lit

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/console"
	"gpushard/internal/host/proc"
)

const (
	// protocolVersion matches PROTOCOL_VERSION in python/gpushard_lit/channel.py.
	protocolVersion = 1
	// maxMessageBytes bounds a list of tests and one test's output, which lit holds in memory too.
	maxMessageBytes = 1 << 30
	maxBlobs        = 3
)

// message is a line of JSON followed by the byte strings whose sizes it lists.
type message struct {
	Kind  string          `json:"kind"`
	Body  json.RawMessage `json:"body"`
	Sizes []int           `json:"sizes,omitempty"`
	// Files counts the descriptors that travel with the message.
	Files int `json:"files,omitempty"`

	blobs [][]byte
}

func (m message) decode(body any) error {
	if err := json.Unmarshal(m.Body, body); err != nil {
		return fmt.Errorf("lit sent a bad %q message: %w", m.Kind, err)
	}
	return nil
}

func readMessage(reader *bufio.Reader) (m message, err error) {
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
		return m, fmt.Errorf("lit sent a bad message: %w", err)
	}
	for _, size := range m.Sizes {
		if size < 0 || size > maxMessageBytes || len(m.blobs) == maxBlobs {
			return m, errTooLarge()
		}
		blob, err := io.ReadAll(io.LimitReader(reader, int64(size)))
		if err == nil && len(blob) < size {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return m, err
		}
		m.blobs = append(m.blobs, blob)
	}
	return m, nil
}

func errTooLarge() error {
	return fmt.Errorf("lit sent more than the limit of %s at once", console.Size(maxMessageBytes))
}

// channel is a connection to lit or to one of its workers. Any goroutine may send; one receives.
type channel struct {
	*net.UnixConn
	reader  *bufio.Reader
	sending sync.Mutex
}

func newChannel(conn *net.UnixConn) *channel {
	return &channel{UnixConn: conn, reader: bufio.NewReader(conn)}
}

// newChannelPair returns a channel and the socket at its other end.
func newChannelPair() (*channel, *os.File, error) {
	ours, theirs, err := proc.SocketPair()
	if err != nil {
		return nil, nil, fmt.Errorf("cannot make a socket: %w", err)
	}
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		_ = theirs.Close()
		return nil, nil, err
	}
	return newChannel(conn.(*net.UnixConn)), theirs, nil
}

func (c *channel) receive() (message, error) { return readMessage(c.reader) }

// send writes a message, and passes file with it unless that is nil.
func (c *channel) send(kind string, body any, file *os.File, blobs ...[]byte) (err error) {
	m := message{Kind: kind}
	if m.Body, err = json.Marshal(body); err != nil {
		return err
	}
	for _, blob := range blobs {
		m.Sizes = append(m.Sizes, len(blob))
	}
	var rights []byte
	if file != nil {
		m.Files, rights = 1, unix.UnixRights(int(file.Fd()))
	}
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
	written, _, err := c.WriteMsgUnix(data, rights, nil)
	if err == nil && written < len(data) {
		_, err = c.Write(data[written:])
	}
	return err
}

// hungUp reports whether the other end has gone, without waiting.
func (c *channel) hungUp() (gone bool) {
	raw, err := c.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
			gone = ready > 0
		})
	}
	return gone || err != nil
}
