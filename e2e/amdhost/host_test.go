package amdhost_test

import (
	"os"
	"slices"
	"testing"

	"gpushard/e2e/amdhost"
	"gpushard/internal/base/environ"
)

func TestHIPListsEveryGPU(t *testing.T) {
	env := environ.Env{"PATH=" + os.Getenv("PATH")}
	for name, topology := range map[string]amdhost.Topology{"two hives": amdhost.TwoHives(), "partitioned": amdhost.Partitioned()} {
		t.Run(name, func(t *testing.T) {
			host := amdhost.Start(t, topology)
			seen := amdhost.Seen(host.Run(t, "", env, amdhost.Visible(t)).Want(t, 0).Stdout)
			if len(seen) < 8 || !slices.Equal(seen, host.PCI) {
				t.Errorf("HIP sees %v, want %v", seen, host.PCI)
			}
			if slices.IsSorted(seen) {
				t.Errorf("%v is in PCI order, which would hide a mix-up of the two orders", seen)
			}
		})
	}
}

func TestCommandsShareOnePrivateHost(t *testing.T) {
	host, other := amdhost.Start(t, amdhost.TwoHives()), amdhost.Start(t, amdhost.TwoHives())
	host.Run(t, "/dev/shm", os.Environ(), "touch", "mark").Want(t, 0)
	host.Run(t, "", os.Environ(), "test", "-e", "/dev/shm/mark").Want(t, 0)
	other.Run(t, "", os.Environ(), "test", "-e", "/dev/shm/mark").Want(t, 1)
}
