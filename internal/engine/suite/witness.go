package suite

import (
	"io"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"gpushard/internal/engine/session"
	"gpushard/internal/result"
)

const (
	// StopLag is how long a signal that ended a command may take to reach this process too.
	StopLag = 250 * time.Millisecond
	// lastLook is how long a run that has finished waits for such a signal.
	lastLook = 100 * time.Millisecond
)

// Witness holds each verdict back from the session's record until no stop can have caused it. When
// every process of a job is signalled, as by scancel or systemd, a command may exit in any way, even
// with 0, before the run hears of the stop. An idle process tells that from a signal to the run alone.
type Witness struct {
	session *session.Session
	input   io.Closer
	// signalled waits for the idle process to show whether it was.
	signalled func() bool
	closing   chan struct{}
	held      sync.WaitGroup

	mu       sync.Mutex
	cutShort map[string]bool
}

// StartWitness returns a witness that must be closed. One whose process cannot start sees no signal.
func StartWitness(s *session.Session) *Witness {
	w, killed := &Witness{session: s, closing: make(chan struct{}), cutShort: map[string]bool{}}, make(chan struct{})
	w.signalled = sync.OnceValue(func() bool {
		select {
		case <-killed:
			return true
		case <-time.After(StopLag):
			return false
		}
	})
	command := exec.Command("/bin/sh", "-c", "read line")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of Ctrl-C's reach, as the commands are
	input, err := command.StdinPipe()
	if err != nil || command.Start() != nil {
		return w
	}
	w.input = input
	go func() {
		if _ = command.Wait(); !command.ProcessState.Exited() {
			close(killed)
		}
	}()
	return w
}

// hold records the test once StopLag has passed, or as not run if every process is signalled first.
func (w *Witness) hold(test result.Test) {
	look, lag, stopped := time.After(lastLook), time.After(StopLag), w.session.Context.Done()
	w.held.Go(func() {
		select {
		case <-stopped:
		case <-look:
		}
		select {
		case <-stopped:
		case <-lag:
		case <-w.closing:
		}
		if w.session.Signal() != 0 && w.signalled() {
			test = result.Test{Name: test.Name, Status: result.NotRun, Extra: test.Extra, Message: "it ended as the run was stopped"}
			w.mu.Lock()
			defer w.mu.Unlock()
			w.cutShort[test.Name] = true
		}
		w.session.Record.Add(test)
	})
}

// Close returns when every verdict is in the record. It names the tests that seemed to finish, but did not.
func (w *Witness) Close() (cutShort map[string]bool) {
	close(w.closing)
	w.held.Wait()
	if w.input != nil {
		_ = w.input.Close()
	}
	return w.cutShort
}
