package ctest

import (
	"context"
	"os/exec"
	"syscall"
	"time"

	"gpushard/internal/host/proc"
	"gpushard/internal/result"
)

// runLeavingServers is proc.Run for a fixture's set-up. It leaves alive what the set-up has started
// for the tests that follow, and does not let that inherit the lease.
func runLeavingServers(ctx context.Context, command proc.Command) proc.Outcome {
	const outputPatience = time.Second // a server may keep the set-up's output open
	process := exec.CommandContext(ctx, command.Args[0], command.Args[1:]...)
	process.Dir, process.Env, process.Stdout, process.Stderr = command.Dir, command.Env, command.Stdout, command.Stderr
	process.SysProcAttr, process.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, outputPatience
	process.Cancel = func() error { return syscall.Kill(-process.Process.Pid, syscall.SIGKILL) }
	if err := process.Start(); err != nil {
		return proc.Outcome{Err: err, ExitCode: result.ExitCannotExecute, Stopped: ctx.Err() != nil}
	}
	if command.Started != nil {
		command.Started(process.Process.Pid)
	}
	_ = process.Wait() // the state says all
	status := process.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return proc.Outcome{ExitCode: result.ExitSignalBase + int(status.Signal()), Signal: status.Signal(), Stopped: ctx.Err() != nil}
	}
	return proc.Outcome{ExitCode: status.ExitStatus()}
}
