package session

import (
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/engine/runner"
	"gpushard/internal/host/proc"
)

// stallSeconds is how long a run that has had a timeout may do nothing but wait for its output to be read.
const stallSeconds = 6

// stopWhenStalled ends such a run as SIGTERM would, so that its report is written. The user's tool
// prints for itself, and would wait for ever. Until a test times out, the reader may take its time.
// A tool or helper that has been stopped would hold the run up too, so after a timeout or a signal it is woken.
// A test's own processes are not, since it may have stopped them itself.
func (s *Session) stopWhenStalled() {
	ticks := time.NewTicker(time.Second)
	defer ticks.Stop()
	for stalledFor := 0; stalledFor < stallSeconds; {
		select {
		case <-s.Context.Done():
			if s.Signal() != 0 {
				proc.WakeDescendants(runner.WrappedVariable)
			}
			return
		case <-ticks.C:
		}
		overdue := s.Record.timedOut.Load() && !s.Progress.busy()
		if overdue {
			proc.WakeDescendants(runner.WrappedVariable)
		}
		if stalledFor++; !overdue || !slices.ContainsFunc([]io.Writer{s.Stdout, s.Table}, isFull) {
			stalledFor = 0
		}
	}
	s.stalled.Store(true)
	_ = unix.Kill(os.Getpid(), unix.SIGTERM)
	s.Console.Printf("stopping, since a test has timed out and nobody has read the output for %d s", stallSeconds)
}

// SummaryPatience is how long a stopped tool has for its summary: the usual time, or none if nobody would read it.
func (s *Session) SummaryPatience(usual time.Duration) time.Duration {
	if s.stalled.Load() {
		return 0
	}
	return usual
}

func isFull(output io.Writer) bool {
	file, ok := output.(*os.File)
	if !ok {
		return false
	}
	writable, err := proc.Poll(file, unix.POLLOUT)
	return err == nil && !writable
}

func (p *Progress) busy() (busy bool) {
	p.locked(func() { busy = len(p.underWay) > 0 })
	return busy
}
