package checkup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/base/version"
	"gpushard/internal/host/gpu"
	"gpushard/internal/host/health"
	"gpushard/third_party/amdsmi"
	"gpushard/third_party/nvml"
)

func (e *examination) checkPool() {
	if len(e.Host.Devices) == 0 {
		return
	}
	// checkDevices reports the faults, which here would hide what is wrong with the masks.
	sound := e.Host
	sound.Faults = nil
	pool, err := gpu.SelectPool(sound, e.Env, e.Settings.GPUs, e.Settings.Arch)
	if errors.Is(err, gpu.ErrChoice) {
		e.addExplained(Pool, Error, err.Error(), "choose GPUs that 'gpushard gpus' lists")
		return
	} else if err != nil {
		e.addExplained(Masks, Error, err.Error(), "unset the mask")
		return
	}
	e.pool = pool.First(e.Settings.GPULimit)
	visible, _ := e.Host.Visible(e.Env)
	e.pass(Masks, "%d of %s visible", len(visible), console.Count(len(e.Host.Devices), "GPU"))
	e.pass(Pool, "GPU %s: %s", gpu.Indices(e.pool.Devices), e.pool.Class(e.Env))
	for _, note := range pool.Notes {
		e.addExplained(Pool, Warning, note, "choose the pool with --gpus or --arch")
	}
}

func (e *examination) checkDevices() {
	if len(e.Host.Devices) == 0 && len(e.Host.Faults) == 0 {
		_, err := gpu.SelectPool(e.Host, e.Env, "", "")
		e.addExplained(Devices, Error, err.Error(), "")
	}
	if len(e.Host.Devices) > 0 {
		e.pass(Devices, "%s found", console.Count(len(e.Host.Devices), "GPU"))
		if !slices.ContainsFunc(e.Host.Faults, gpu.Fault.Blocking) && e.Host.Simulated == "" {
			e.pass(Permissions, "this user may open them")
		}
	}
	for _, fault := range e.Host.Faults {
		e.reportFault(fault)
	}
	if e.Host.Simulated != "" {
		e.add(Devices, Warning, "the GPUs are simulated ("+e.Host.Simulated+")", "drop --simulate, GPUSHARD_SIMULATE or the setting to use real ones")
	} else if e.poolIs(gpu.NVIDIA) {
		e.checkComputeModes()
	}
}

func (e *examination) poolIs(vendor gpu.Vendor) bool {
	return len(e.pool.Devices) > 0 && e.pool.Devices[0].Vendor == vendor
}

func (e *examination) reportFault(fault gpu.Fault) {
	kind, severity := Devices, Error
	if fault.Kind == gpu.FaultPermission {
		kind = Permissions
	}
	if fault.Kind == gpu.FaultWithheld && len(e.Host.Devices) > 0 {
		e.pass(kind, "%s", fault.Message)
		return
	}
	if len(e.pool.Devices) > 0 && !e.poolIs(fault.Vendor) {
		severity = Warning
	}
	e.add(kind, severity, fault.Message, fault.Fix)
}

func (e *examination) checkComputeModes() {
	library, err := nvml.Open(e.Host.Libraries.NVML)
	if err != nil {
		e.add(Devices, Error, err.Error(), "check that nvidia-smi works")
		return
	}
	defer library.Close()
	for _, device := range e.pool.Devices {
		handle, err := library.ByPCI(device.Card)
		if err != nil || device.Partitioned {
			continue
		}
		fix := fmt.Sprintf("run 'sudo nvidia-smi -i %s -c DEFAULT'", device.Card)
		switch mode, _ := handle.ComputeMode(); {
		case mode == nvml.ComputeProhibited:
			e.add(Devices, Error, fmt.Sprintf("GPU %d's compute mode prohibits all work", device.Index), fix)
		case mode == nvml.ComputeExclusive && e.Settings.JobsPerGPU != 1:
			e.add(Devices, Warning, fmt.Sprintf("GPU %d is in exclusive compute mode, so tests that share it fail unless MPS runs", device.Index),
				"use --jobs-per-gpu 1, or "+fix)
		}
	}
}

func (e *examination) checkOverrides() {
	if !e.poolIs(gpu.AMD) {
		return
	}
	for _, entry := range gpu.Overrides(e.Env) {
		_, value, _ := strings.Cut(entry, "=")
		parts := strings.Split(value, ".")
		if len(parts) != 3 || slices.ContainsFunc(parts, func(part string) bool {
			_, err := strconv.ParseUint(part, 10, 8)
			return err != nil
		}) {
			e.add(Masks, Error, entry+" is malformed, which stops ROCm from starting", "unset it, or give three numbers such as 10.3.0")
		}
	}
}

func (e *examination) checkVersions() {
	versions := e.Host.Versions
	e.pass(Versions, "gpushard %s", version.Number)
	if versions.NVIDIADriver != "" {
		e.pass(Versions, "NVIDIA driver %s, for CUDA up to %s", versions.NVIDIADriver, cmp.Or(versions.CUDA, "unknown"))
	}
	if e.Host.Simulated != "" || !e.poolIs(gpu.AMD) {
		return
	}
	e.pass(Versions, "amdgpu driver %s", cmp.Or(versions.AMDDriver, "unknown"))
	for _, runtime := range e.Host.Libraries.Runtimes {
		e.pass(Versions, "ROCm %s in %s", runtime.Version, runtime.Folder)
	}
	if warning := e.pool.UnkeyedROCm(); warning != "" {
		e.addExplained(Versions, Warning, warning, "")
	}
	library, err := health.OpenAMDSMI(e.Host)
	if err != nil {
		if e.Host.Libraries.AMDSMI != "" {
			e.add(Versions, Warning, err.Error(), "correct or unset GPUSHARD_AMDSMI_LIBRARY")
		}
		e.pass(Versions, "no usable AMD SMI, so readings come from sysfs")
		return
	}
	defer library.Close()
	if library.Known() {
		e.pass(Versions, "AMD SMI %d", library.Major)
	} else {
		e.pass(Versions, "AMD SMI %d is outside %d to %d, so it gives only memory in use and sysfs gives the rest",
			library.Major, amdsmi.OldestKnown, amdsmi.NewestKnown)
	}
}
