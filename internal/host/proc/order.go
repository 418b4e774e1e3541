package proc

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// order is a command as a supervisor reads it. It is sent as a file in memory, since it can be larger
// than a socket's message. It holds bytes, because JSON would mangle strings that are not UTF-8.
type order struct {
	Args, Env [][]byte
	Dir       []byte
	CPUs      []int
	// Hold and Socket say which of the optional files come with the order.
	Hold, Socket              bool
	LeaveRunning, AwaitOutput bool
}

// The files of an order come in this sequence, followed by the optional ones. The control socket
// carries a byte for each signal, and endings back. Each command has its own, so a late signal
// cannot reach the next one.
const (
	controlFile = iota
	orderFile
	stdinFile
	optionalFiles = stdinFile + 3
	maxOrderFiles = optionalFiles + 2
)

func writeOrder(command Command) (*os.File, error) {
	fd, err := unix.MemfdCreate("gpushard-order", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "order")
	err = json.NewEncoder(file).Encode(order{
		Args: convertAll[[]byte](command.Args), Env: convertAll[[]byte](command.Env), Dir: []byte(command.Dir), CPUs: command.CPUs,
		Hold: command.Hold != nil, Socket: command.Socket != nil, LeaveRunning: command.LeaveRunning, AwaitOutput: command.AwaitOutput,
	})
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func readOrder(file *os.File) (o order, err error) {
	if err := json.NewDecoder(io.NewSectionReader(file, 0, math.MaxInt64)).Decode(&o); err != nil {
		return o, fmt.Errorf("cannot read the command to supervise: %w", err)
	}
	return o, nil
}

func (o order) command(optional []*os.File) Command {
	command := Command{Args: convertAll[string](o.Args), Env: convertAll[string](o.Env), Dir: string(o.Dir), CPUs: o.CPUs, LeaveRunning: o.LeaveRunning}
	command.AwaitOutput = o.AwaitOutput
	if o.Hold {
		command.Hold = optional[0]
	}
	if o.Socket {
		command.Socket = optional[len(optional)-1]
	}
	return command
}

func convertAll[To, From string | []byte](values []From) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = To(value)
	}
	return converted
}
