package command

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"gpushard/internal/engine/runner"
	"gpushard/internal/host/proc"
)

// signals passes the wrapper's signals to the command while there is one, and otherwise acts on them.
type signals struct {
	// stopped ends at the first signal that asks the test to end.
	stopped context.Context
	stop    context.CancelCauseFunc
	running atomic.Bool
	forward chan os.Signal
	// listening is closed once the signals are caught, and begun is set when the test can act on them.
	listening chan struct{}
	begun     atomic.Bool
}

// listen catches signals in the background: that takes 0.4 ms, which discovery can overlap.
func listen(t *Test) *signals {
	stops := proc.StopSignals()
	received := make(chan os.Signal, 16)
	stopped, stop := context.WithCancelCause(context.Background())
	s := &signals{stopped: stopped, stop: stop, forward: make(chan os.Signal, cap(received)), listening: make(chan struct{})}
	go func() {
		defer stop(nil)
		proc.CatchStops(received)
		// With SIGPIPE caught, a reader that leaves gives us an error, and the command the signal.
		signal.Notify(received, append(proc.OtherSignals(), syscall.SIGPIPE)...)
		close(s.listening)
		for got := range received {
			number, running := got.(syscall.Signal), s.running.Load()
			switch {
			case number == syscall.SIGPIPE:
				continue
			case number == syscall.SIGTSTP && !running:
				_ = unix.Kill(os.Getpid(), syscall.SIGSTOP)
				continue
			case !s.begun.Load():
				proc.Raise(number) // discovery on a sick GPU may never return
				fallthrough
			case !running || slices.Contains(stops, got):
				stop(t.reasonFor(number, running))
			}
			// Queued even with no command running, for one that is just about to start.
			select {
			case s.forward <- got:
			default:
			}
		}
	}()
	return s
}

func (s *signals) begin() *signals {
	<-s.listening
	s.begun.Store(true)
	return s
}

func (t *Test) reasonFor(received syscall.Signal, running bool) error {
	if received == syscall.SIGTERM && t.UnderBazel && (!running || t.nearTimeout()) {
		return fmt.Errorf("%w after Bazel's limit of %s", runner.ErrOutOfTime, t.timeout())
	}
	return runner.SignalError{Signal: received}
}

func (s *signals) during(ctx context.Context, command proc.Command) proc.Outcome {
	s.running.Store(true)
	defer s.running.Store(false)
	command.Signals = s.forward
	outcome := proc.Run(ctx, command)
	if outcome.Interrupted {
		s.stop(runner.SignalError{Signal: outcome.Signal})
	}
	return outcome
}
