package proc

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// Supervisors keeps supervisors between commands. Starting one takes milliseconds, which a run of
// many short commands would spend with a GPU leased and idle. A nil one keeps none.
type Supervisors struct {
	mutex sync.Mutex
	idle  []*supervisor
}

// Close ends the supervisors. Call it when no command is running.
func (s *Supervisors) Close() {
	for idle := s.take(); idle != nil; idle = s.take() {
		_ = idle.dismiss() // it had no work left
	}
}

func (s *Supervisors) take() (idle *supervisor) {
	if s == nil {
		return nil
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if last := len(s.idle) - 1; last >= 0 {
		idle, s.idle = s.idle[last], s.idle[:last]
	}
	return idle
}

func (s *Supervisors) giveBack(idle *supervisor) {
	if s == nil {
		_ = idle.dismiss() // it has reported already
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.idle = append(s.idle, idle)
}

// assign gives an order to an idle supervisor that is still alive, or else to a new one.
func (s *Supervisors) assign(files ...*os.File) (*supervisor, error) {
	for idle := s.take(); idle != nil; idle = s.take() {
		if sendByte(idle.inbox, 0, files...) == nil {
			return idle, nil
		}
		_ = idle.dismiss()
	}
	started, err := startSupervisor()
	if err != nil {
		return nil, err
	}
	if err := sendByte(started.inbox, 0, files...); err != nil {
		return nil, errors.Join(err, started.dismiss())
	}
	return started, nil
}

// supervisor is the caller's handle on one such process.
type supervisor struct {
	process *exec.Cmd
	inbox   *net.UnixConn
}

func startSupervisor() (*supervisor, error) {
	inbox, theirs, err := SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	process := &exec.Cmd{
		Path: ownProgram, Args: []string{supervisorName},
		// The second only keeps the number of orderFD free.
		ExtraFiles: []*os.File{theirs, theirs},
		// With no controlling terminal, a prompt cannot stop the tree, and this supervisor with it.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := process.Start(); err != nil {
		_ = inbox.Close()
		return nil, err
	}
	return &supervisor{process, inbox}, nil
}

// dismiss kills the supervisor, which might be stopped and never see its inbox close, and returns how it ended.
func (s *supervisor) dismiss() error {
	_ = s.inbox.Close()
	_ = s.process.Process.Kill()
	ended := make(chan error, 1)
	go func() { ended <- s.process.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-time.After(time.Second):
		return errors.New("it cannot be killed")
	}
}

// remote is the caller's end of a tree that a supervisor watches over.
type remote struct {
	supervisor *os.Process
	control    *net.UnixConn
}

func (r remote) tell(request byte, files ...*os.File) {
	_ = r.control.SetWriteDeadline(time.Now().Add(time.Second))
	_ = sendByte(r.control, request, files...) // a supervisor that is dead or stuck shows in its endings
}

func (r remote) send(signal syscall.Signal) { r.tell(byte(signal)) }

// endings returns what the supervisor reports. One that is stopped would report nothing, so it is woken each second.
func (r remote) endings() <-chan ending {
	endings, over := make(chan ending, 2), make(chan struct{})
	go func() {
		for {
			select {
			case <-over:
				return
			case <-time.After(time.Second):
				_ = r.supervisor.Signal(syscall.SIGCONT)
			}
		}
	}()
	go func() {
		defer close(over)
		for decoder, more := json.NewDecoder(r.control), true; more; {
			var end ending
			if decoder.Decode(&end) != nil {
				end = failedEnding(ownFailure(errors.New("the process that supervised the command died")))
				end.Escaped = true
			}
			endings <- end
			more = end.Lingering
		}
	}()
	return endings
}

func startSupervised(command Command, streams [3]*os.File) (*supervisor, remote, error) {
	order, err := writeOrder(command)
	if err != nil {
		return nil, remote{}, err
	}
	defer order.Close()
	control, theirs, err := SocketPair()
	if err != nil {
		return nil, remote{}, err
	}
	defer theirs.Close()
	assigned, err := command.Supervisors.assign(theirs, order, streams[0], streams[1], streams[2], command.Hold, command.Socket)
	if err != nil {
		_ = control.Close()
		return nil, remote{}, err
	}
	return assigned, remote{assigned.process.Process, control}, nil
}

func (w *watch) runSupervised(streams [3]*os.File) Outcome {
	assigned, tree, err := startSupervised(w.command, streams)
	if errors.Is(err, syscall.EMFILE) {
		err = fmt.Errorf("%w; raise ulimit -n, or run fewer jobs at once", err)
	}
	if err != nil {
		return ownFailure(fmt.Errorf("cannot start a command: %w", err))
	}
	defer tree.control.Close()
	outcome, gone := w.await(tree.supervisor.Pid, tree.endings(), tree.send)
	switch {
	case !gone:
		outcome.Unkillable = leaveBehind(tree.supervisor.Pid, nil, w.command.Hold)
		_ = assigned.dismiss()
	case outcome.Escaped:
		outcome.Err = fmt.Errorf("%w: %w", outcome.Err, cmp.Or(assigned.dismiss(), os.ErrProcessDone))
	default:
		w.command.Supervisors.giveBack(assigned)
	}
	return outcome
}
