package gpu

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/console"
	"gpushard/third_party/nvml"
)

const (
	nvidiaControl = "/dev/nvidiactl"
	nvidiaProc    = "/proc/driver/nvidia"
	// wslDevice is how WSL shows a GPU of any vendor.
	wslDevice = "/dev/dxg"
	// jetsonDevices is the folder of a Jetson's built-in GPU.
	jetsonDevices = "/dev/nvgpu"
)

// nvidiaHost is the part of a Host that NVML tells.
type nvidiaHost struct {
	Devices []Device `json:"devices"`
	Faults  []Fault  `json:"faults,omitempty"`
	Driver  string   `json:"driver"`
	CUDA    string   `json:"cuda"`
}

// nvidiaDevices loads NVML only on a host with its driver, and only when the cache cannot answer.
func (s system) nvidiaDevices(library string) nvidiaHost {
	if library == "" && !slices.ContainsFunc([]string{nvidiaControl, nvidiaProc, wslDevice, jetsonDevices}, s.exists) {
		return nvidiaHost{}
	}
	cache := s.nvidiaCache(library)
	if found, ok := cache.load(); ok {
		return found
	}
	found, err := queryNVML(library)
	if err != nil {
		return nvidiaHost{Faults: []Fault{s.nvmlFault(err, library)}}
	}
	for i, device := range found.Devices {
		found.Devices[i].NUMANode = s.cardNUMANode(device.Card)
	}
	for i, fault := range found.Faults {
		if fault.Kind == FaultPermission {
			found.Faults[i].Fix = s.permissionFix(s.nvidiaCardNodes()) + ", or " + giveNVIDIADevices
		}
	}
	// A lost GPU is looked for afresh each time, so that it is back as soon as it has been reset.
	if !slices.ContainsFunc(found.Faults, func(f Fault) bool { return f.Kind == FaultLost }) {
		cache.store(found)
	}
	return found
}

// nvidiaCardNodes returns the device nodes that stand for cards.
func (s system) nvidiaCardNodes() []string {
	return slices.DeleteFunc(s.entries("/dev", "nvidia"), func(path string) bool {
		return strings.TrimRight(path, "0123456789") != "/dev/nvidia"
	})
}

const giveNVIDIADevices = "start the container with its GPUs (docker run --gpus all), or ask the scheduler for some"

func (s system) nvmlFault(err error, library string) Fault {
	fault := Fault{FaultDriver, NVIDIA, err.Error(), "check that nvidia-smi works, and look for NVRM errors in the kernel log"}
	switch {
	case library == "" && s.exists(wslDevice) && errors.Is(err, nvml.ErrNotInstalled):
		fault = Fault{
			FaultDriver, AMD, "this is WSL (" + wslDevice + ") with no NVIDIA driver, and an AMD GPU under WSL has none of the KFD files that gpushard reads",
			"for an AMD GPU run on native Linux, or try gpushard with GPUSHARD_SIMULATE=1xgfx1100",
		}
	case errors.Is(err, nvml.NoPermission), errors.Is(s.tryDevice(nvidiaControl), unix.EACCES):
		fault.Kind, fault.Message = FaultPermission, "no permission to open "+nvidiaControl
		fault.Fix = s.permissionFix([]string{nvidiaControl})
	case errors.Is(err, nvml.Blocked), library == "" && !slices.ContainsFunc([]string{nvidiaControl, wslDevice, jetsonDevices}, s.exists):
		fault = Fault{FaultWithheld, NVIDIA, "this process was not given the host's NVIDIA devices (" + err.Error() + ")", giveNVIDIADevices}
	case errors.Is(err, nvml.ErrNotInstalled):
		fault.Fix = "install the driver's utilities (in a container: NVIDIA_DRIVER_CAPABILITIES=compute,utility), or name libnvidia-ml.so.1 in " + nvmlVariable
	case errors.Is(err, nvml.VersionMismatch):
		fault.Fix = "reboot, or reload the nvidia kernel modules, to finish the driver's upgrade"
	}
	return fault
}

func queryNVML(path string) (nvidiaHost, error) {
	library, err := nvml.Open(path)
	if err != nil {
		return nvidiaHost{}, err
	}
	defer library.Close()
	count, err := library.Count()
	if err != nil {
		return nvidiaHost{}, fmt.Errorf("cannot count NVIDIA GPUs: %w", err)
	}
	var found nvidiaHost
	found.Driver, found.CUDA = library.Versions()
	var cards [][]Device
	denied := 0
	for index := range count {
		devices, err := queryCard(library, index)
		switch {
		case errors.Is(err, nvml.NoPermission):
			denied++
		case err != nil:
			found.Faults = append(found.Faults, Fault{
				FaultLost, NVIDIA, fmt.Sprintf("the GPU that nvidia-smi numbers %d is left out: %v", index, err),
				"look for Xid errors in the kernel log, then reset it or reboot",
			})
		case len(devices) == 0:
			found.Faults = append(found.Faults, Fault{
				FaultWithheld, NVIDIA, fmt.Sprintf("the GPU that nvidia-smi numbers %d is in MIG mode with no instance for this process", index),
				"create instances (nvidia-smi mig -cgi PROFILE -C) or turn MIG off",
			})
		default:
			cards = append(cards, devices)
		}
	}
	if denied > 0 {
		found.Faults = append(found.Faults, deniedCards(denied, count))
	}
	found.Devices = numberCards(cards)
	return found, nil
}

// deniedCards tells a scheduler's cgroup, which leaves some GPUs, from a user who may open none.
func deniedCards(denied, count int) Fault {
	fault := Fault{
		FaultWithheld, NVIDIA, "no permission to open " + console.Count(denied, "NVIDIA GPU"),
		"join the group that owns /dev/nvidia*, or " + giveNVIDIADevices,
	}
	if denied == count {
		fault.Kind = FaultPermission
	}
	return fault
}

// numberCards puts devices in PCI order, the one order that CUDA can be made to share.
func numberCards(cards [][]Device) (devices []Device) {
	slices.SortStableFunc(cards, func(a, b []Device) int { return strings.Compare(a[0].Card, b[0].Card) })
	for cardIndex, card := range cards {
		for _, device := range card {
			device.Index, device.CardIndex = len(devices), cardIndex
			devices = append(devices, device)
		}
	}
	return devices
}

// queryCard returns a card, or its instances if it is in MIG mode.
func queryCard(library nvml.Library, index int) ([]Device, error) {
	handle, err := library.ByIndex(index)
	if err != nil {
		return nil, err
	}
	card := Device{Vendor: NVIDIA, Chiplets: 1}
	if err := identify(&card, handle); err != nil {
		return nil, err
	}
	// A Jetson's GPU is on no bus.
	if card.PCI, err = handle.PCI(); err != nil && !errors.Is(err, nvml.NotSupported) {
		return nil, err
	}
	major, minor, err := handle.Capability()
	if err != nil {
		return nil, err
	}
	card.Card, card.Arch = card.PCI, fmt.Sprintf("sm_%d%d", major, minor)
	card.CUs = handle.Cores() / coresPerMultiprocessor(major, minor)
	card.Name, _ = handle.Name()

	instances, isMIG := handle.Instances()
	if !isMIG {
		return []Device{card}, nil
	}
	devices := make([]Device, len(instances))
	for i, instance := range instances {
		device := card
		device.Partitioned, device.Partition, device.CUs = true, i, instance.Multiprocessors
		device.MIGPath = fmt.Sprintf("MIG-%s/%d/%d", card.UUID, instance.GPUInstance, instance.ComputeInstance)
		if err := identify(&device, instance.Device); err != nil {
			return nil, err
		}
		devices[i] = device
	}
	return devices, nil
}

func identify(device *Device, handle nvml.Device) (err error) {
	device.UUID, err = handle.UUID()
	// Older drivers put slashes in an instance's UUID, and an ID must serve as a file's name.
	device.ID = strings.ReplaceAll(device.UUID, "/", "-")
	device.VRAM, _, _ = handle.Memory() // unknown where the GPU shares the CPU's memory
	return err
}

// coresPerMultiprocessor turns NVML's count of cores into multiprocessors, which it does not report for a whole card.
func coresPerMultiprocessor(major, minor int) int {
	switch {
	case major <= 3:
		return 192
	case major == 7, minor == 0 && (major == 6 || major == 8):
		return 64
	}
	return 128
}
