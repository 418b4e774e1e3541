package proc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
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
func (s *Supervisors) assign(files orderFiles) (*supervisor, error) {
	for idle := s.take(); idle != nil; idle = s.take() {
		if files.send(idle.inbox) == nil {
			return idle, nil
		}
		_ = idle.dismiss()
	}
	started, err := startSupervisor()
	if err != nil {
		return nil, err
	}
	if err := files.send(started.inbox); err != nil {
		return nil, errors.Join(err, started.dismiss())
	}
	return started, nil
}

// supervisor is the caller's handle on one such process.
type supervisor struct {
	process *exec.Cmd
	inbox   *os.File
}

func startSupervisor() (*supervisor, error) {
	inbox, theirs, err := SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	process := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{supervisorName},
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

func (s *supervisor) dismiss() error {
	_ = s.inbox.Close()
	return s.process.Wait()
}

// SocketPair returns two connected sockets, which no child inherits unless it is given one.
func SocketPair() (ours, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(pair[0]), "socket"), os.NewFile(uintptr(pair[1]), "socket"), nil
}

func startSupervised(command Command, streams [3]*os.File) (assigned *supervisor, control *os.File, err error) {
	order, err := writeOrder(command)
	if err != nil {
		return nil, nil, err
	}
	defer order.Close()
	control, theirs, err := SocketPair()
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	assigned, err = command.Supervisors.assign(orderFiles{control: theirs, order: order, streams: streams, hold: command.Hold})
	if err != nil {
		_ = control.Close()
		return nil, nil, err
	}
	return assigned, control, nil
}

func runSupervised(ctx context.Context, command Command, streams [3]*os.File) Outcome {
	assigned, control, err := startSupervised(command, streams)
	if errors.Is(err, unix.EMFILE) {
		err = fmt.Errorf("%w; raise ulimit -n, or run fewer jobs at once", err)
	}
	if err != nil {
		return ownFailure(fmt.Errorf("cannot start a command: %w", err))
	}
	defer control.Close()
	exited, stopped := make(chan struct{}), make(chan bool)
	go func() {
		stopped <- relay(ctx, command, exited, func(signal syscall.Signal) { _, _ = control.Write([]byte{byte(signal)}) })
	}()
	var report supervisorReport
	err = json.NewDecoder(control).Decode(&report)
	close(exited)
	outcome := Outcome{ExitCode: report.ExitCode, Signal: report.Signal, Stopped: <-stopped}
	if err != nil {
		outcome = ownFailure(fmt.Errorf("the process that supervised the command died: %w", cmp.Or(assigned.dismiss(), err)))
		outcome.Escaped = true
		return outcome
	}
	command.Supervisors.giveBack(assigned)
	if report.Err != "" {
		outcome.Err = errors.New(report.Err)
	}
	return outcome
}
