package ctest

import (
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpushard/internal/host/proc"
)

const (
	// relayWord as the first argument makes the program a relay. The socket, the test's name and its command follow.
	relayWord = "gpushard-ctest-relay"
	// discoveryWord among a command's arguments says that ctest runs it only to list its tests.
	discoveryWord = "gpushard-ctest-discovery"
	// timerPatience is how long a relay waits for ctest to time it out.
	timerPatience = time.Minute
)

// request is a test as ctest has started it. Both ends are one binary, so the messages have no version.
type request struct {
	Name, Dir string
	Args, Env []string
	CPUs      []int
}

// reply is some of a test's output, and in the last one how the test ended.
type reply struct {
	Output []byte
	End    *ending
}

// ending is how a relay must end for ctest to reach the test's verdict.
type ending struct {
	ExitCode int
	Signal   syscall.Signal
	// TimedOut makes it wait until ctest kills it.
	TimedOut bool
}

// RelayIfAsked returns at once unless ctest started this process in a test's place. Call it early in main.
func RelayIfAsked() {
	if len(os.Args) < 5 || os.Args[1] != relayWord {
		return
	}
	end, err := relay(os.Args[2], request{Name: os.Args[3], Args: os.Args[4:], Env: os.Environ()})
	switch {
	case err != nil:
		fmt.Fprintf(os.Stderr, "gpushard: cannot run the test: %v\n", err)
	case end.TimedOut:
		// These are the choices for TIMEOUT_SIGNAL_NAME. The test has had its signal and its grace already.
		told := make(chan os.Signal, 1)
		signal.Notify(told, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2)
		select {
		case <-told:
		case <-time.After(timerPatience):
		}
	case end.Signal != 0:
		proc.Raise(end.Signal)
	default:
		os.Exit(end.ExitCode)
	}
	// WILL_FAIL or a regular expression could turn any exit code into a pass, but never a signal.
	proc.Raise(syscall.SIGKILL)
}

func relay(socket string, test request) (end ending, err error) {
	if at := slices.Index(test.Args, discoveryWord); at >= 0 {
		program, err := exec.LookPath(test.Args[0])
		if err != nil {
			return end, err
		}
		return end, syscall.Exec(program, slices.Delete(test.Args, at, at+1), test.Env)
	}
	if test.Dir, err = os.Getwd(); err != nil {
		return end, err
	}
	var allowed unix.CPUSet // PROCESSOR_AFFINITY narrows it
	if unix.SchedGetaffinity(0, &allowed) == nil {
		for cpu := 0; len(test.CPUs) < allowed.Count(); cpu++ {
			if allowed.IsSet(cpu) {
				test.CPUs = append(test.CPUs, cpu)
			}
		}
	}
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return end, err
	}
	if err := gob.NewEncoder(conn).Encode(test); err != nil {
		return end, err
	}
	for replies := gob.NewDecoder(conn); ; {
		var r reply
		if err := replies.Decode(&r); err != nil {
			return end, fmt.Errorf("the run has ended: %w", err)
		}
		if _, err := os.Stdout.Write(r.Output); err != nil {
			return end, err
		}
		if r.End != nil {
			return *r.End, nil
		}
	}
}
