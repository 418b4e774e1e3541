package lit

import (
	"context"
	"os"
	"syscall"
	"time"

	"golang.org/x/term"

	"gpushard/internal/base/environ"
	"gpushard/internal/host/proc"
)

const (
	// summaryPatience is how long an interrupted lit has for its summary and its own reports. It
	// outlasts the wait for a test that SIGKILL does not end.
	summaryPatience = 13 * time.Second
	// signalPatience is how long the command then has to act on the signal, and again on SIGTERM.
	signalPatience = 2 * time.Second
)

// runCommand runs lit or the --gpu-exec command.
func (sh *shim) runCommand(lit script, env environ.Env) proc.Outcome {
	o := sh.options
	command := proc.Command{
		Args: o.Args, Env: env, Stdout: o.Stdout, Stderr: o.Stderr, Supervised: true,
		// The lits have waited for their own unkillable tests already.
		Grace: 2 * signalPatience, KillWait: signalPatience,
	}
	if !o.Exec {
		command.Args, command.Env = lit.command(o.Args, env)
	}
	// The command is not in the terminal's foreground group, where a read would stop it.
	if !term.IsTerminal(int(o.Stdin.Fd())) {
		command.Stdin = o.Stdin
	}
	forward := make(chan os.Signal, 1)
	command.Signals = forward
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
		case signal := <-sh.Signals:
			if stoppedBy == 0 {
				// The signal waits for the lits. It would end the shell or ninja above them, and them with it.
				stoppedBy, summariesDone = signal.(syscall.Signal), sh.litsFinished()
			}
		}
	}
}

// litsFinished returns a channel that closes when no lit is running tests or reporting on them.
func (sh *shim) litsFinished() <-chan struct{} {
	ctx, finished := context.WithTimeout(context.Background(), summaryPatience)
	go func() {
		defer finished()
		for ctx.Err() == nil && sh.testing.Load() > 0 {
			time.Sleep(10 * time.Millisecond)
		}
	}()
	return ctx.Done()
}
