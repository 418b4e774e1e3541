package checkup

import (
	"fmt"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/host/gpu"
)

const reportIt = "write 'gpushard doctor --self-test --bundle FILE' and attach the file to a bug report"

// judgeSelfTest makes errors of what would fail tests, and warnings of readings that are off.
func (e *examination) judgeSelfTest(device gpu.Device, test SelfTest) {
	name, trial := fmt.Sprintf("GPU %d", device.Index), test.Runtime
	switch {
	case trial == nil:
		e.add(SelfTested, Error, fmt.Sprintf("%s was not tested: %v", name, test.leaseErr),
			"see who has it with 'gpushard status', then set a longer GPUSHARD_WAIT or leave it out with --gpus")
	case trial.NoRuntime:
		fix := "install ROCm's HIP runtime, or set ROCM_PATH to where it is"
		if device.Vendor == gpu.NVIDIA {
			fix = "install the driver's libcuda.so.1 (in a container: NVIDIA_DRIVER_CAPABILITIES=compute,utility)"
		}
		e.add(SelfTested, Error, fmt.Sprintf("%s was not tested, since no runtime loads: %s", name, trial.Error), fix)
	case trial.Error != "":
		e.add(SelfTested, Error, name+" failed: "+trial.Error,
			fmt.Sprintf("check that this runtime supports %s and look in the kernel log; keep tests off it with 'gpushard quarantine add %d'", device.Arch, device.Index))
	case trial.Visible != 1:
		e.add(SelfTested, Error, fmt.Sprintf("a process pinned to %s sees %s", name, console.Count(trial.Visible, "GPU")), reportIt)
	case !isDevice(*trial, device):
		e.add(SelfTested, Error, fmt.Sprintf("a process pinned to %s (%s) got another GPU (%s)", name, device.PCI, trial.PCI), reportIt)
	default:
		e.pass(SelfTested, "%s: a pinned process saw only it, and copied %s to, on and from it with %s", name, console.Size(trialBuffer), trial.Library)
		differences, compared := compareReadings(device, test)
		for _, difference := range differences {
			e.add(SelfTested, Warning, name+": "+difference, reportIt)
		}
		if len(differences) == 0 {
			e.pass(SelfTested, "%s: gpushard agrees with the vendor on %s", name, strings.Join(compared, ", "))
		}
	}
}

func isDevice(trial Trial, device gpu.Device) bool {
	// MIG instances share their card's address.
	if trial.UUID != "" && device.PCI != "" && !strings.Contains(device.UUID, "/") {
		return strings.HasSuffix(device.UUID, trial.UUID)
	}
	return device.PCI == "" || strings.EqualFold(trial.PCI, device.PCI)
}

// compareReadings returns where gpushard and the vendor differ, and what was compared.
func compareReadings(device gpu.Device, test SelfTest) (differences, compared []string) {
	trial := test.Runtime
	check := func(what string, agrees bool, format string, args ...any) {
		if compared = append(compared, what); !agrees {
			differences = append(differences, fmt.Sprintf(format, args...))
		}
	}
	// Drivers keep a little memory that one figure counts and another does not.
	slack := max(device.VRAM/20, 256<<20)
	near := func(a, b uint64) bool { return max(a, b)-min(a, b) <= slack }

	if device.CUs > 0 {
		// From gfx10 on, HIP counts pairs of compute units.
		check("compute units", trial.Multiprocessors == device.CUs || device.Vendor == gpu.AMD && 2*trial.Multiprocessors == device.CUs,
			"gpushard counts %d compute units and the runtime %d", device.CUs, trial.Multiprocessors)
	}
	if device.VRAM > 0 {
		check("memory size", near(device.VRAM, trial.TotalMemory),
			"gpushard reads %s of memory and the runtime %s", console.Size(device.VRAM), console.Size(trial.TotalMemory))
	}
	const held = 2 * trialBuffer
	if before, during := test.Before.MemoryUsed, test.During.MemoryUsed; before != nil && during != nil {
		check("memory in use", *during >= *before+held*9/10,
			"memory in use read %s before and %s after %s was allocated", console.Size(*before), console.Size(*during), console.Size(held))
	} else {
		check("memory in use", false, "its memory in use cannot be read")
	}
	if peak := test.Usage.PeakGPUMemory; peak != nil {
		check("the process's memory", *peak >= held, "a process that allocated %s was measured at %s", console.Size(held), console.Size(*peak))
	} else {
		check("the process's memory", false, "a process's memory cannot be measured here, so tests' sizes stay unknown")
	}
	if test.During.Source == test.Library.Source {
		return differences, compared
	}
	if ours, theirs := test.During.MemoryUsed, test.Library.MemoryUsed; ours != nil && theirs != nil {
		check("AMD SMI's memory in use", near(*ours, *theirs), "gpushard reads %s in use and AMD SMI %s", console.Size(*ours), console.Size(*theirs))
	}
	if ours, theirs := test.During.UncorrectableECC, test.Library.UncorrectableECC; ours != nil && theirs != nil {
		check("ECC errors", *ours == *theirs, "gpushard counts %d uncorrectable ECC errors and AMD SMI %d", *ours, *theirs)
	}
	return differences, compared
}
