package gpu

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Verify checks that a pool found by another process is what this one sees: the same devices, of
// the same class, under the same driver. It opens no device, and costs less than Discover.
func (p Pool) Verify() error { return p.verify("") }

func (p Pool) verify(s system) error {
	if p.Host.Simulated != "" || len(p.Devices) == 0 {
		return nil
	}
	if change := s.amdChange(p); change != "" {
		return fmt.Errorf("the GPUs are not those that this run was set up for: %s; start the run again on this host, or regenerate the flags from 'gpushard bazelrc'", change)
	}
	return nil
}

func (s system) amdChange(p Pool) string {
	// A missing GPU outside the pool matters too, since it shifts the indices of the rest.
	for _, want := range p.Host.devicesOf(AMD) {
		if unix.Access(string(s)+renderPath(want), unix.F_OK) != nil {
			return renderPath(want) + " is missing"
		}
	}
	for _, want := range p.Devices {
		props, _ := s.nodeProperties(want.KFDNode, "")
		got := amdDevice(want.KFDNode, props)
		got.VRAM = s.amdVRAM(want.KFDNode, props)
		if change := deviceChange(want, got); change != "" {
			return change
		}
	}
	return driverChange(p.Host.Versions.AMDDriver, s.amdDriverVersion())
}

func deviceChange(want, got Device) string {
	switch {
	case got.ID != want.ID || got.UUID != want.UUID:
		return fmt.Sprintf("GPU %d (%s) is gone or was replaced", want.Index, want.ID)
	case got.Arch != want.Arch || got.model() != want.model():
		return fmt.Sprintf("GPU %d was %s (%s) and is now %s (%s)", want.Index, want.Arch, want.model(), got.Arch, got.model())
	}
	return ""
}

func driverChange(want, got string) string {
	if got == want {
		return ""
	}
	return fmt.Sprintf("the driver was %q and is now %q", want, got)
}
