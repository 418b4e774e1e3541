// Package proctest gives tests processes that misbehave.
package proctest

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Freezer makes processes that SIGKILL cannot end, which is how a hung GPU driver looks.
type Freezer struct {
	t     testing.TB
	group string
}

// NewFreezer skips the test unless it may use the freezer of cgroup v1. That of v2 lets SIGKILL through.
func NewFreezer(t testing.TB) Freezer {
	t.Helper()
	group, err := os.MkdirTemp("/sys/fs/cgroup/freezer", "gpushard-test-")
	if err != nil {
		t.Skip("an unkillable process takes root and the freezer of cgroup v1")
	}
	f := Freezer{t, group}
	t.Cleanup(func() {
		f.Thaw()
		for tries := 0; os.Remove(group) != nil && tries < 100; tries++ {
			time.Sleep(100 * time.Millisecond) // its processes are exiting
		}
	})
	return f
}

// Freeze returns when the process can no longer be killed.
func (f Freezer) Freeze(pid int) {
	f.t.Helper()
	f.set("cgroup.procs", strconv.Itoa(pid))
	f.set("freezer.state", "FROZEN")
	for ; ; time.Sleep(time.Millisecond) {
		if state, err := os.ReadFile(f.group + "/freezer.state"); err != nil || strings.HasPrefix(string(state), "FROZEN") {
			return
		}
	}
}

// Thaw lets the processes run, and die of any signal that they were sent.
func (f Freezer) Thaw() { f.set("freezer.state", "THAWED") }

func (f Freezer) set(file, value string) {
	f.t.Helper()
	if err := os.WriteFile(f.group+"/"+file, []byte(value), 0); err != nil {
		f.t.Fatal(err)
	}
}
