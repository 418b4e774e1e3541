package gpu

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"gpushard/internal/base/console"
)

const (
	kfdNodes  = "/sys/class/kfd/kfd/topology/nodes/"
	kfdDevice = "/dev/kfd"

	// nearLinkWeight is the most that a link from a GPU to its own CPU weighs.
	nearLinkWeight = 20
	// maxEntries bounds a node's counts of memory banks and links.
	maxEntries = 1024

	publicVRAMHeap, privateVRAMHeap = 1, 2
)

// properties is the text of a KFD properties file: lines of a name and a decimal number.
type properties string

// get returns a property, which is 0 when absent.
func (p properties) get(name string) uint64 {
	rest, found := strings.CutPrefix(string(p), name+" ")
	if !found {
		_, rest, _ = strings.Cut(string(p), "\n"+name+" ")
	}
	number, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseUint(strings.TrimSpace(number), 10, 64)
	return value
}

func (s system) nodeProperties(node int, folder string) (properties, error) {
	text, err := s.read(kfdNodes + strconv.Itoa(node) + folder + "/properties")
	return properties(text), err
}

func (s system) kfdNodeNumbers() []int {
	entries, _ := os.ReadDir(string(s) + kfdNodes)
	var nodes []int
	for _, entry := range entries {
		if node, err := strconv.Atoi(entry.Name()); err == nil {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// amdDevices lists the GPUs that the ROCm runtime would, in its order.
func (s system) amdDevices() (devices []Device, faults []Fault) {
	var cpuNodes []int
	var denied []string
	withheld := 0
	for _, node := range s.kfdNodeNumbers() {
		props, err := s.nodeProperties(node, "")
		if errors.Is(err, unix.EPERM) {
			withheld++ // by a device cgroup
		}
		if props.get("cpu_cores_count") > 0 {
			cpuNodes = append(cpuNodes, node)
		}
		if props.get("simd_count") == 0 {
			continue
		}
		device := amdDevice(node, props)
		switch err := s.tryDevice(renderPath(device)); {
		case errors.Is(err, unix.ENOENT), errors.Is(err, unix.EPERM):
			withheld++
			continue
		case errors.Is(err, unix.EACCES):
			denied = append(denied, renderPath(device))
		case err != nil:
			faults = append(faults, Fault{
				FaultDriver, AMD, fmt.Sprintf("cannot open %s: %v", renderPath(device), err),
				"look for amdgpu errors in the kernel log",
			})
		}
		device.Index = len(devices)
		device.VRAM = s.amdVRAM(node, props)
		device.NUMANode = s.amdNUMANode(device, props, cpuNodes)
		id, _ := s.read(kfdNodes + strconv.Itoa(node) + "/gpu_id")
		device.KFDID, _ = strconv.ParseUint(id, 10, 64)
		devices = append(devices, device)
	}
	markPartitions(devices)
	if len(devices) > 0 {
		faults = append(faults, s.amdAccessFaults(denied)...)
	}
	if withheld > 0 {
		faults = append(faults, Fault{
			FaultWithheld, AMD,
			fmt.Sprintf("the host has %s that this container or cgroup was not given", console.Count(withheld, "AMD GPU")),
			"pass in /dev/kfd and /dev/dri (docker run --device /dev/kfd --device /dev/dri), or ask the scheduler for GPUs",
		})
	}
	return devices, faults
}

func renderPath(device Device) string { return "/dev/dri/renderD" + strconv.Itoa(device.RenderMinor) }

func (s system) amdAccessFaults(denied []string) (faults []Fault) {
	// Any other error may be a reset in progress, which is over by the time a test starts.
	switch err := s.tryDevice(kfdDevice); {
	case errors.Is(err, unix.ENOENT):
		faults = append(faults, Fault{
			FaultDriver, AMD, kfdDevice + " is missing, so ROCm cannot start",
			"pass it into the container (docker run --device /dev/kfd)",
		})
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.EPERM):
		denied = slices.Insert(denied, 0, kfdDevice)
	}
	if len(denied) == 0 {
		return faults
	}
	what := denied[0]
	if len(denied) > 1 {
		what += " and " + console.Count(len(denied)-1, "other device")
	}
	return append(faults, Fault{
		FaultPermission, AMD, "no permission to open " + what + ", which stops ROCm from using any GPU",
		s.permissionFix(denied),
	})
}

// amdDevice returns what a node's own properties file says.
func amdDevice(node int, props properties) Device {
	location := props.get("location_id")
	slot := fmt.Sprintf("%04x:%02x:%02x.", props.get("domain"), location>>8&0xff, location>>3&0x1f)
	device := Device{
		Vendor:      AMD,
		Arch:        amdArch(props.get("gfx_target_version"), props.get("device_id")),
		CUs:         int(props.get("simd_count") / max(props.get("simd_per_cu"), 1)),
		Chiplets:    int(max(props.get("num_xcc"), 1)),
		PCI:         slot + strconv.Itoa(int(location&7)),
		Card:        slot + "0",
		Partition:   int(location & 7),
		KFDNode:     node,
		RenderMinor: int(props.get("drm_render_minor")),
	}
	device.ID = "amd-" + device.PCI
	// Some drivers give the partition in the top bits and not as the PCI function.
	if partition := int(location >> 28 & 0xf); partition != 0 {
		device.Partition = partition
		device.ID += "-" + strconv.Itoa(partition)
	}
	if id := props.get("unique_id"); id != 0 {
		device.UUID = fmt.Sprintf("GPU-%016x", id)
	}
	if hive := props.get("hive_id"); hive != 0 {
		device.Hive = strconv.FormatUint(hive, 10)
	}
	return device
}

func markPartitions(devices []Device) {
	split := map[string]bool{}
	for _, device := range devices {
		split[device.Card] = split[device.Card] || device.Partition > 0
	}
	for i := range devices {
		devices[i].Partitioned = split[devices[i].Card]
	}
}

func (s system) amdVRAM(node int, props properties) (bytes uint64) {
	for i := range min(props.get("mem_banks_count"), maxEntries) {
		bank, _ := s.nodeProperties(node, "/mem_banks/"+strconv.FormatUint(i, 10))
		if heap := bank.get("heap_type"); heap == publicVRAMHeap || heap == privateVRAMHeap {
			bytes += bank.get("size_in_bytes")
		}
	}
	return bytes
}

// amdNUMANode relies on the driver listing CPU nodes first. It lists the link to the CPU first too,
// so this seldom reads a second file.
func (s system) amdNUMANode(device Device, props properties, cpuNodes []int) int {
	if slices.Contains(cpuNodes, device.KFDNode) {
		return device.KFDNode // an old APU
	}
	for i := range min(props.get("io_links_count"), maxEntries) {
		link, err := s.nodeProperties(device.KFDNode, "/io_links/"+strconv.FormatUint(i, 10))
		to := int(link.get("node_to"))
		if err == nil && link.get("weight") <= nearLinkWeight && slices.Contains(cpuNodes, to) {
			return to
		}
	}
	return s.cardNUMANode(device.Card)
}

// amdDriverVersion falls back to the kernel's release, since the driver that ships in it has no number.
func (s system) amdDriverVersion() string {
	if version, _ := s.read("/sys/module/amdgpu/version"); version != "" {
		return version
	}
	if release, _ := s.read("/proc/sys/kernel/osrelease"); release != "" {
		return "linux-" + release
	}
	return ""
}
