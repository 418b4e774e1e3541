package proc_test

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"gpushard/internal/host/proc"
)

// The signals stay caught for good, so each try has a process of its own.
func TestAStopHasArrivedBeforeItsChannelIsRead(t *testing.T) {
	if os.Getenv("ARRIVAL_TRY") == "" {
		for range 20 {
			try := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
			try.Env = append(os.Environ(), "ARRIVAL_TRY=1", "GORACE=atexit_sleep_ms=0")
			if output, err := try.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
		}
		return
	}
	proc.CatchStops(make(chan os.Signal, 1))
	if proc.StopHasArrived() {
		t.Fatal("a stop has arrived before any was sent")
	}
	runtime.LockOSThread()
	if err := unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGINT); err != nil {
		t.Fatal(err)
	}
	if !proc.StopHasArrived() {
		t.Fatal("the stop was missed")
	}
}
