package pytest

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"gpushard/internal/result"
)

const (
	// maxOutput is how much of an item's output is shown after a crash, and maxPrinted how much with capturing off.
	maxOutput  = 512 << 10
	maxPrinted = 256 << 20
)

// logs are the files that a worker's output goes to. Files, unlike pipes, hold all of an item's
// output by the time that the worker says it is done.
type logs struct {
	out, err log
	// captures are the files in which the worker's pytest captures the output of the current phase.
	captures []*os.File
}

type log struct {
	file *os.File
	read int64
}

func newLogs(dir string) (*logs, error) {
	l := &logs{}
	for _, stream := range []*log{&l.out, &l.err} {
		var err error
		if stream.file, err = os.CreateTemp(dir, "output-"); err != nil {
			l.close()
			return nil, err
		}
		_ = os.Remove(stream.file.Name()) // the folder is removed in any case
	}
	return l, nil
}

// openCaptures does without a file that it cannot open. Then a crash shows less output.
func (l *logs) openCaptures(pid int, descriptors []int) {
	for _, descriptor := range descriptors {
		if file, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/%d", pid, descriptor), os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
			l.captures = append(l.captures, file)
		}
	}
}

// take returns what the worker has printed since the last call.
func (l *logs) take() (out, errOut []byte) { return l.out.take(), l.err.take() }

func (l *log) take() []byte {
	info, err := l.file.Stat()
	if err != nil || info.Size() <= l.read {
		return nil
	}
	text := readEnds(io.NewSectionReader(l.file, l.read, info.Size()-l.read), maxPrinted)
	l.read = info.Size()
	_ = unix.Fallocate(int(l.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, l.read) // only to save space
	return text
}

// captured returns the output that pytest had captured when its process died.
func (l *logs) captured() (text []byte) {
	for _, file := range l.captures {
		text = append(text, readEnds(file, maxOutput)...)
	}
	return text
}

func readEnds(from io.Reader, limit int) []byte {
	ends := result.NewCapture(limit)
	_, _ = io.Copy(ends, from) // what could be read is better than nothing
	return []byte(ends.String())
}

func (l *logs) close() {
	for _, file := range append(l.captures, l.out.file, l.err.file) {
		_ = file.Close()
	}
}
