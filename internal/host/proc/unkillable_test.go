package proc

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
)

func TestASearchThatOutlastsThePatienceStillKills(t *testing.T) {
	sleeper := exec.Command("sleep", "600")
	if err := sleeper.Start(); err != nil {
		t.Fatal(err)
	}
	killUntilGone(0, func() []process { return []process{{pid: sleeper.Process.Pid}} })
	_ = sleeper.Process.Signal(syscall.SIGTERM)
	_ = sleeper.Wait() // it ends by one signal or the other
	if signal := sleeper.ProcessState.Sys().(syscall.WaitStatus).Signal(); signal != syscall.SIGKILL {
		t.Errorf("it was not killed, and ended by %v", signal)
	}
}

func TestAHolderIsNoPartOfTheTreeThatItWasStartedIn(t *testing.T) {
	sleeper := exec.Command("sleep", "600")
	holder := &exec.Cmd{Path: ownProgram, Args: []string{holderName, strconv.Itoa(os.Getpid())}}
	for _, command := range []*exec.Cmd{sleeper, holder} {
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
	}
	// Start returns a moment before the kernel shows the new program's arguments.
	for args := argsOf(holder.Process.Pid); !slices.Equal(args, holder.Args); args = argsOf(holder.Process.Pid) {
		runtime.Gosched()
	}
	if below := Descendants(os.Getpid()); !slices.Contains(below, sleeper.Process.Pid) || slices.Contains(below, holder.Process.Pid) {
		t.Errorf("found %v, and want %d without the holder %d", below, sleeper.Process.Pid, holder.Process.Pid)
	}
}
