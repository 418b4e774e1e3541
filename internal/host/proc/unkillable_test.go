package proc

import (
	"os/exec"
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
