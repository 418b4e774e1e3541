// Package worker runs the long-lived processes in which a tool's tests execute, and talks to them.
//
// Each worker is a supervised process tree, so stopping it takes bounded time and leaves nothing
// behind, even if gpushard itself is killed.
package worker

import (
	"context"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"syscall"

	"gpushard/internal/host/proc"
)

// channelVariable tells a started worker which descriptor is its channel. See channel.py.
const channelVariable = "GPUSHARD_CHANNEL"

// Worker is one such process. One goroutine at a time may use it, and the last must call Stop.
type Worker struct {
	channel  *Channel
	messages chan Message
	// readErr is set when messages is closed, and outcome when ended is.
	readErr error
	ended   chan struct{}
	outcome proc.Outcome
	signals chan os.Signal
	// stopped is closed by the first Stop.
	stopped chan struct{}
	// fork is nil for a worker that Start made.
	fork *proc.Fork
	// root is the process above all of the worker's, and 0 until that has started.
	root *atomic.Int64
}

// Start starts a command as a worker. With a lease's file as command.Hold, the worker is bound to
// that lease for its life. A command that cannot be started shows as a worker that ends at once.
func Start(command proc.Command) (*Worker, error) {
	ours, theirs, err := proc.SocketPair()
	if err != nil {
		return nil, err
	}
	command.Env, command.Socket, command.Supervised = command.Env.With(channelVariable, "3"), theirs, true
	root := new(atomic.Int64)
	command.Started = func(pid int) { root.Store(int64(pid)) }
	w := newWorker(ours, func(signals <-chan os.Signal) proc.Outcome {
		defer theirs.Close()
		command.Signals = signals
		return proc.Run(context.Background(), command)
	})
	w.root = root
	return w, nil
}

// Fork has a running tool fork a worker from itself. The tool passes the "fork" message to gpushard_hooks.fork.
func Fork(ctx context.Context, tool *Channel) (*Worker, error) {
	ours, theirs, err := proc.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	fork, err := proc.Adopt(ctx, func(control, program *os.File) error {
		return tool.send("fork", struct{}{}, []*os.File{theirs, control, program}, nil)
	})
	if err != nil {
		_ = ours.Close()
		return nil, fmt.Errorf("cannot fork a worker: %w", err)
	}
	w := newWorker(ours, fork.Wait)
	w.fork, w.root = fork, new(atomic.Int64)
	w.root.Store(int64(fork.Root()))
	return w, nil
}

func newWorker(conn *net.UnixConn, wait func(<-chan os.Signal) proc.Outcome) *Worker {
	w := &Worker{
		channel: NewChannel(conn), messages: make(chan Message),
		ended: make(chan struct{}), stopped: make(chan struct{}), signals: make(chan os.Signal),
	}
	go func() {
		w.outcome = wait(w.signals)
		close(w.ended)
		// What it sent can still be read, and a survivor that has the socket holds up nothing.
		_ = conn.CloseRead()
	}()
	go func() {
		defer close(w.messages)
		for {
			var m Message
			if m, w.readErr = w.channel.Receive(); w.readErr != nil {
				return
			}
			select {
			case w.messages <- m:
			case <-w.stopped:
			}
		}
	}()
	return w
}

// Send writes a message and passes the files that are not nil. If ctx ends first, the channel is closed.
func (w *Worker) Send(ctx context.Context, kind string, body any, files ...*os.File) error {
	defer context.AfterFunc(ctx, w.channel.Close)()
	return w.channel.send(kind, body, files, nil)
}

// Receive returns the next message, the cause of ctx's end, or why there will be no more messages.
// After that last kind of error, Wait or Stop says how the worker ended.
func (w *Worker) Receive(ctx context.Context) (Message, error) {
	select {
	case m, ok := <-w.messages:
		if !ok {
			return m, w.readErr
		}
		return m, nil
	case <-ctx.Done():
		return Message{}, context.Cause(ctx)
	}
}

// Signal sends a signal to the worker's tree. A stop signal is followed by SIGKILL after the command's Grace.
func (w *Worker) Signal(signal syscall.Signal) {
	select {
	case w.signals <- signal:
	case <-w.ended:
	}
}

// Wait lets the worker end by itself until ctx ends, and then stops it.
func (w *Worker) Wait(ctx context.Context) proc.Outcome {
	select {
	case <-w.ended:
	case <-ctx.Done():
	}
	return w.Stop()
}

// Stop kills the worker's tree, and returns how the worker ended. If the outcome is Escaped or
// Unkillable, some of it may live on: pass that to the runner, which keeps the GPU from other tests.
func (w *Worker) Stop() proc.Outcome {
	w.Signal(syscall.SIGKILL)
	<-w.ended
	if !isClosed(w.stopped) {
		close(w.stopped)
		w.channel.Close()
	}
	return w.outcome
}

// Root returns the process above all of the worker's, or 0 if there is none now.
func (w *Worker) Root() int {
	if w.Ended() {
		return 0
	}
	return int(w.root.Load())
}

// Describe says what the worker's processes are doing, for the output of a test that has timed out.
func (w *Worker) Describe() string {
	if root := w.Root(); root != 0 {
		return proc.Describe(root, os.Environ())
	}
	return ""
}

// Ended reports whether the worker has exited or been stopped.
func (w *Worker) Ended() bool { return isClosed(w.ended) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
