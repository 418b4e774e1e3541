package session

import (
	"context"
	"os"
	"syscall"
	"time"

	"golang.org/x/term"

	"gpushard/internal/host/proc"
)

// signalPatience is how long a command has to act on a stop signal, and again on SIGTERM.
const signalPatience = 2 * time.Second

// RunCommand runs a command whose test runners this session serves. A stop signal is held back
// while testing reports true, for at most patience: it would end the shell or ninja above the
// runners, and them with it, before they had printed their summaries.
func (s *Session) RunCommand(command proc.Command, testing func() bool, patience time.Duration) proc.Outcome {
	forward := make(chan os.Signal, 1)
	// The runners have waited for their own unkillable tests already.
	command.Signals, command.Supervised, command.Grace, command.KillWait = forward, true, 2*signalPatience, signalPatience
	// The command is not in the terminal's foreground group, where a read would stop it.
	if command.Stdin != nil && term.IsTerminal(int(command.Stdin.Fd())) {
		command.Stdin = nil
	}
	ctx, terminate := context.WithCancel(context.Background())
	defer terminate()
	ended := make(chan proc.Outcome, 1)
	go func() { ended <- proc.Run(ctx, command) }()

	var stoppedBy syscall.Signal
	var summariesDone <-chan struct{}
	var outOfPatience <-chan time.Time
	for {
		select {
		case outcome := <-ended:
			return outcome
		case <-outOfPatience:
			terminate()
		case <-summariesDone:
			summariesDone, outOfPatience = nil, time.After(signalPatience)
			forward <- stoppedBy
		case signal := <-s.Signals:
			if stoppedBy == 0 {
				stoppedBy, summariesDone = signal.(syscall.Signal), whenFalse(testing, s.SummaryPatience(patience))
			}
		}
	}
}

// whenFalse returns a channel that closes when the condition no longer holds, or patience has run out.
func whenFalse(condition func() bool, patience time.Duration) <-chan struct{} {
	ctx, finished := context.WithTimeout(context.Background(), patience)
	go func() {
		defer finished()
		for ctx.Err() == nil && condition() {
			time.Sleep(10 * time.Millisecond)
		}
	}()
	return ctx.Done()
}
