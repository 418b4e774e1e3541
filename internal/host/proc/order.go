package proc

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// orderFiles are what a supervisor is sent for each command.
type orderFiles struct {
	// control carries one byte for each signal, and the report back. Each command has its own, so
	// a late signal cannot reach the next one.
	control *os.File
	// order is a file in memory, since a command can be larger than a socket's message.
	order   *os.File
	streams [3]*os.File
	// hold may be nil.
	hold *os.File
}

const maxOrderFiles = 6

// order holds bytes, because JSON would mangle strings that are not UTF-8.
type order struct {
	Args, Env [][]byte
	Dir       []byte
	CPUs      []int
}

func writeOrder(command Command) (*os.File, error) {
	fd, err := unix.MemfdCreate("gpushard-order", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "order")
	err = json.NewEncoder(file).Encode(order{
		Args: convertAll[[]byte](command.Args), Env: convertAll[[]byte](command.Env), Dir: []byte(command.Dir), CPUs: command.CPUs,
	})
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func readOrder(file *os.File) (Command, error) {
	var o order
	if err := json.NewDecoder(io.NewSectionReader(file, 0, math.MaxInt64)).Decode(&o); err != nil {
		return Command{}, fmt.Errorf("cannot read the command to supervise: %w", err)
	}
	return Command{Args: convertAll[string](o.Args), Env: convertAll[string](o.Env), Dir: string(o.Dir), CPUs: o.CPUs}, nil
}

func convertAll[To, From string | []byte](values []From) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = To(value)
	}
	return converted
}

func (f orderFiles) send(inbox *os.File) error {
	var fds []int
	for _, file := range []*os.File{f.control, f.order, f.streams[0], f.streams[1], f.streams[2], f.hold} {
		if file != nil {
			fds = append(fds, int(file.Fd()))
		}
	}
	return unix.Sendmsg(int(inbox.Fd()), []byte{0}, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
}

// receiveOrder waits for the next order, and returns false when there will be none.
func receiveOrder(inbox int) (orderFiles, bool) {
	const fdBytes = 4
	rights := make([]byte, unix.CmsgSpace(maxOrderFiles*fdBytes))
	_, size, flags, _, err := unix.Recvmsg(inbox, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	if errors.Is(err, unix.EINTR) {
		return receiveOrder(inbox)
	}
	if err != nil || flags&unix.MSG_CTRUNC != 0 {
		return orderFiles{}, false
	}
	messages, err := unix.ParseSocketControlMessage(rights[:size])
	if err != nil || len(messages) == 0 {
		return orderFiles{}, false
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	var files [maxOrderFiles]*os.File
	for i, fd := range fds {
		files[i] = os.NewFile(uintptr(fd), "supervised")
	}
	return orderFiles{control: files[0], order: files[1], streams: [3]*os.File(files[2:5]), hold: files[5]}, err == nil
}

func (f orderFiles) closeAllButControl() {
	for _, file := range append(f.streams[:], f.order, f.hold) {
		_ = file.Close() // a nil one only gives an error
	}
}
