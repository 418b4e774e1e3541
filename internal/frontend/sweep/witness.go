package sweep

import (
	"context"
	"io"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

const (
	// stopLag is how long a signal that ended a command may take to reach the sweep too.
	stopLag = 250 * time.Millisecond
	// lastLook is how long a sweep that has finished waits for such a signal.
	lastLook = 100 * time.Millisecond
)

// written notes when a test's rows went into the results file.
type written struct {
	name     string
	firstRow int
	at       time.Time
}

// witness is an idle process that tells a signal sent to every process of a job, as by scancel or
// systemd, from one sent to the sweep alone. After the first kind, a command may have exited in any
// way, even with 0, before the sweep heard of the stop.
type witness struct {
	input     io.Closer
	signalled chan struct{}
	stoppedAt chan time.Time
}

// startWitness notes when ctx ends. A witness that cannot start sees no signal.
func startWitness(ctx context.Context) *witness {
	w := &witness{signalled: make(chan struct{}), stoppedAt: make(chan time.Time, 2)}
	context.AfterFunc(ctx, func() { w.stoppedAt <- time.Now() })
	command := exec.Command("/bin/sh", "-c", "read line")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of Ctrl-C's reach, as the commands are
	input, err := command.StdinPipe()
	if err != nil || command.Start() != nil {
		return w
	}
	w.input = input
	go func() {
		if _ = command.Wait(); !command.ProcessState.Exited() {
			close(w.signalled)
		}
	}()
	return w
}

func (w *witness) close() {
	if w.input != nil {
		_ = w.input.Close()
	}
}

// dropCutShort takes back the rows that were written just before a signal to every process.
func (s *Sweep) dropCutShort(w *witness) {
	if len(s.written) == 0 {
		return
	}
	select {
	case <-s.session.Context.Done():
	case <-time.After(lastLook - time.Since(s.written[len(s.written)-1].at)):
	}
	if s.session.Signal() == 0 {
		return
	}
	since := (<-w.stoppedAt).Add(-stopLag)
	first := slices.IndexFunc(s.written, func(entry written) bool { return entry.at.After(since) })
	if first < 0 {
		return
	}
	select {
	case <-w.signalled:
	case <-time.After(stopLag):
		return
	}
	dropped, names := map[int]bool{}, map[string]bool{}
	for i := s.written[first].firstRow; i < len(s.results.Rows); i++ {
		dropped[i] = true
	}
	for _, entry := range s.written[first:] {
		names[entry.name] = true
	}
	s.indexRows(dropped)
	s.session.Record.Withdraw(names)
}
