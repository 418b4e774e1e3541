package proc

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// SocketPair returns a connection and the socket at its other end, which no child inherits unless it is given it.
func SocketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot make a socket: %w", err)
	}
	if ours, err = connect(os.NewFile(uintptr(pair[0]), "socket")); err != nil {
		_ = unix.Close(pair[1])
		return nil, nil, err
	}
	return ours, os.NewFile(uintptr(pair[1]), "socket"), nil
}

// connect turns a socket's file into a connection, and closes the file.
func connect(socket *os.File) (*net.UnixConn, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// Rights returns the control message that passes files over a socket, and how many it holds. It leaves out those that are nil.
func Rights(files ...*os.File) (message []byte, count int) {
	var fds []int
	for _, file := range files {
		if file != nil {
			fds = append(fds, int(file.Fd()))
		}
	}
	if len(fds) == 0 {
		return nil, 0
	}
	return unix.UnixRights(fds...), len(fds)
}

// sendByte and receiveByte are the whole of what a caller says to a supervisor: a byte, and perhaps some files.
func sendByte(conn *net.UnixConn, value byte, files ...*os.File) error {
	rights, _ := Rights(files...)
	_, _, err := conn.WriteMsgUnix([]byte{value}, rights, nil)
	return err
}

func receiveByte(conn *net.UnixConn) (value byte, files []*os.File, err error) {
	const fdBytes = 4
	data, rights := make([]byte, 1), make([]byte, unix.CmsgSpace(maxOrderFiles*fdBytes))
	_, size, flags, _, err := conn.ReadMsgUnix(data, rights)
	if err != nil {
		return 0, nil, err
	}
	if flags&unix.MSG_CTRUNC != 0 {
		return 0, nil, errors.New("too many open files")
	}
	messages, err := unix.ParseSocketControlMessage(rights[:size])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "supervised"))
		}
	}
	return data[0], files, err
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
