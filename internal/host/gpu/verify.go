package gpu

import (
	"fmt"
	"slices"
	"strconv"
)

// Verify checks that a pool found by another process is what this one sees: the same devices, of
// the same class, under the same driver. It opens no device, and costs less than Discover.
//
// A GPU that has died since does not fail the tests on the others, unless its loss renumbers them.
func (p Pool) Verify() error { return p.verify("") }

func (p Pool) verify(s system) error {
	if p.Host.Simulated != "" || len(p.Devices) == 0 {
		return nil
	}
	describeChange := s.amdChange
	if p.Devices[0].Vendor == NVIDIA {
		describeChange = s.nvidiaChange
	}
	if change := describeChange(p); change != "" {
		return fmt.Errorf("the GPUs are not those that this run was set up for: %s; start the run again on this host, or regenerate the flags from 'gpushard bazelrc'", change)
	}
	return nil
}

func (s system) amdChange(p Pool) string {
	byIndex := slices.ContainsFunc(p.Devices, func(d Device) bool { return p.Host.rocrName(d) != d.UUID })
	checked := 0
	for _, want := range p.Host.devicesOf(AMD) {
		inPool := p.Contains(want)
		if !inPool && !byIndex {
			continue
		}
		if !s.exists(renderPath(want)) {
			if !byIndex && !s.exists(kfdNodes+strconv.Itoa(want.KFDNode)) {
				continue
			}
			return renderPath(want) + " is missing"
		}
		if inPool {
			props, _ := s.nodeProperties(want.KFDNode, "")
			got := amdDevice(want.KFDNode, props)
			got.VRAM = s.amdVRAM(want.KFDNode, props)
			if change := deviceChange(want, got); change != "" {
				return change
			}
			checked++
		}
	}
	if checked == 0 {
		return "none of them is here"
	}
	for _, runtime := range p.Host.Libraries.Runtimes {
		// A sandbox may hide the folder, and then its tests do not load that runtime.
		if now := s.rocmVersion(runtime.Folder); now != "" && now != runtime.Version {
			return fmt.Sprintf("ROCm in %s was %q and is now %q", runtime.Folder, runtime.Version, now)
		}
	}
	return driverChange(p.Host.Versions.AMDDriver, s.amdDriverVersion())
}

func (s system) nvidiaChange(p Pool) string {
	found := s.nvidiaDevices(p.Host.Libraries.NVML)
	if len(found.Devices) == 0 && len(found.Faults) > 0 {
		return found.Faults[0].Message
	}
	someLost := slices.ContainsFunc(found.Faults, func(f Fault) bool { return f.Kind == FaultLost })
	for _, want := range p.Devices {
		var got Device
		if i := slices.IndexFunc(found.Devices, func(d Device) bool { return d.ID == want.ID }); i >= 0 {
			got = found.Devices[i]
		} else if someLost && !p.Host.CUDAIndices {
			continue
		}
		if change := deviceChange(want, got); change != "" {
			return change
		}
		if p.Host.CUDAIndices && got.CardIndex != want.CardIndex {
			return fmt.Sprintf("GPU %d is now GPU %d", want.Index, got.Index)
		}
	}
	return driverChange(p.Host.Versions.NVIDIADriver, found.Driver)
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
