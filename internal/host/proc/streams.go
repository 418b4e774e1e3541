package proc

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// drainLimit bounds what is read once the tree is dead, in case a process outside it has the pipe.
const drainLimit = 2 << 20

// streams are a command's standard files, and the copying behind them.
type streams struct {
	files [3]*os.File
	// owned are the command's ends, which we opened.
	owned  []*os.File
	copies []*copier
}

// Imitate is for a command whose writers pass its output on to these files. If they are one file
// it gets one pipe, which keeps the order of its lines, and if they are a terminal it gets one too.
func (c *Command) Imitate(stdout, stderr *os.File) {
	stdoutInfo, stdoutErr := stdout.Stat()
	stderrInfo, stderrErr := stderr.Stat()
	if stdoutErr != nil || stderrErr != nil {
		return
	}
	if os.SameFile(stdoutInfo, stderrInfo) {
		c.Stderr = c.Stdout
	}
	if stdoutInfo.Mode()&os.ModeCharDevice != 0 && term.IsTerminal(int(stdout.Fd())) {
		c.Terminal = stdout
	}
}

func openStreams(command Command) (s *streams, err error) {
	s = &streams{}
	if s.files[0] = command.Stdin; command.Stdin == nil {
		s.files[0], err = s.null()
	}
	if err == nil {
		s.files[1], err = s.output(command.Stdout, command.Terminal)
	}
	if s.files[2] = s.files[1]; err == nil && command.Stderr != command.Stdout {
		s.files[2], err = s.output(command.Stderr, nil)
	}
	if err != nil {
		_ = s.finish(func(copied <-chan struct{}) bool { <-copied; return true })
	}
	return s, err
}

func (s *streams) null() (*os.File, error) {
	file, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err == nil {
		s.owned = append(s.owned, file)
	}
	return file, err
}

func (s *streams) output(to io.Writer, terminal *os.File) (*os.File, error) {
	if to == nil {
		return s.null()
	}
	if file, ok := to.(*os.File); ok {
		return file, nil
	}
	from, file, err := openTerminalLike(terminal)
	if err != nil {
		from, file, err = os.Pipe()
	}
	if err != nil {
		return nil, err
	}
	c := &copier{from: from, to: to, done: make(chan struct{})}
	s.owned, s.copies = append(s.owned, file), append(s.copies, c)
	go func() {
		defer close(c.done)
		c.err = c.copy()
	}()
	return file, nil
}

// finish returns once all that the tree wrote has been passed on, or await has given up on that.
func (s *streams) finish(await func(copied <-chan struct{}) bool) (err error) {
	for _, file := range s.owned {
		_ = file.Close()
	}
	for _, c := range s.copies {
		_ = c.from.SetReadDeadline(time.Unix(1, 0)) // fails if the copier has closed it already
	}
	for _, c := range s.copies {
		if !await(c.done) {
			for _, c := range s.copies {
				_ = c.from.Close() // so the blocked write is the last
			}
			return errors.New("its reader has stalled")
		}
		err = errors.Join(err, c.err)
	}
	return err
}

type copier struct {
	from *os.File
	to   io.Writer
	// done is closed when err is set.
	done chan struct{}
	err  error
}

// copy closes the pipe when the destination fails, so the command gets SIGPIPE as it would have.
func (c *copier) copy() error {
	defer c.from.Close()
	buffer := make([]byte, 64<<10)
	read, left := c.from.Read, -1
	for left != 0 {
		n, err := read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			read, left = c.readReady, drainLimit
			continue
		}
		if n <= 0 {
			return nil
		}
		if _, err := c.to.Write(buffer[:n]); errors.Is(err, syscall.EPIPE) {
			return nil
		} else if err != nil {
			return err
		}
		if left > 0 {
			left = max(left-n, 0)
		}
	}
	return nil
}

// readReady reads what is in the pipe now, without waiting for more.
func (c *copier) readReady(buffer []byte) (n int, err error) {
	raw, err := c.from.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(fd uintptr) { n, err = unix.Read(int(fd), buffer) })
	return n, errors.Join(err, controlErr)
}
