package health

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"gpushard/internal/host/gpu"
)

func readAllSysfs(sys string, host gpu.Host, devices []gpu.Device) []Reading {
	readings := make([]Reading, len(devices))
	for i, device := range devices {
		if host.Simulated == "" && device.Vendor == gpu.AMD {
			readings[i] = readSysfs(sys, device)
		}
	}
	return readings
}

// CardFolder returns the folder under sys that has the files of an AMD device's card.
func CardFolder(sys string, device gpu.Device) string {
	card := filepath.Join(sys, "bus/pci/devices", device.Card)
	if _, err := os.Stat(card); err != nil {
		return filepath.Join(sys, fmt.Sprintf("class/drm/renderD%d/device", device.RenderMinor))
	}
	return card
}

// UsesHostMemory reports whether an AMD device is an APU whose allocations go to the host's memory
// (GTT). The driver then gives the runtime the size of that memory, which is more than its VRAM.
func UsesHostMemory(sys string, device gpu.Device) bool {
	carveOut := readNumber(filepath.Join(CardFolder(sys, device), "mem_info_vram_total"))
	return carveOut != nil && *carveOut < device.VRAM
}

// readSysfs reads an AMD device from the driver's own files.
func readSysfs(sys string, device gpu.Device) Reading {
	card := CardFolder(sys, device)
	reading := Reading{Lost: sysfsLost(sys, card, device)}
	readECCFiles(card, &reading)
	if device.Partitioned {
		// The card's figure would charge each partition with its neighbours' memory.
		reading.MemoryUsed = ProcessMemory(sys, device)
	} else {
		reading.MemoryUsed = readNumber(filepath.Join(card, "mem_info_vram_used"))
		if shared := readNumber(filepath.Join(card, "mem_info_gtt_used")); shared != nil && UsesHostMemory(sys, device) {
			reading.MemoryUsed = new(*shared + *cmp.Or(reading.MemoryUsed, new(uint64)))
		}
	}
	if busy := readNumber(filepath.Join(card, "gpu_busy_percent")); busy != nil && *busy <= 100 {
		reading.BusyPercent = new(int(*busy))
	}
	return reading.from("sysfs")
}

// sysfsLost reports whether the driver has dropped the device, or the card no longer answers on the bus.
func sysfsLost(sys, card string, device gpu.Device) bool {
	nodes := filepath.Join(sys, "class/kfd/kfd/topology/nodes")
	if _, err := os.Stat(nodes); err == nil {
		if _, err := os.Stat(filepath.Join(nodes, strconv.Itoa(device.KFDNode))); errors.Is(err, fs.ErrNotExist) {
			return true
		}
	}
	config, err := os.Open(filepath.Join(card, "config"))
	if err != nil {
		return false
	}
	defer config.Close()
	// A read that nothing answers gives all ones. The vendor ID alone will not do: a virtual function's is all ones too.
	var header [12]byte
	n, _ := config.Read(header[:])
	return string(header[:n]) == strings.Repeat("\xff", len(header))
}

// ECCFiles lists a card's error counters: <block>_err_count, or aca_<block> on MI300 and later.
func ECCFiles(card string) []string {
	older, _ := filepath.Glob(filepath.Join(card, "ras", "*_err_count"))
	newer, _ := filepath.Glob(filepath.Join(card, "ras", "aca_*"))
	return append(older, newer...)
}

// readECCFiles leaves out a block that cannot be read, as happens during a reset.
func readECCFiles(card string, reading *Reading) {
	for _, file := range ECCFiles(card) {
		block := strings.TrimPrefix(strings.TrimSuffix(filepath.Base(file), "_err_count"), "aca_")
		if _, counted := reading.ECCCounters[block]; counted {
			continue
		}
		text, _ := os.ReadFile(file)
		var count uint64
		if _, err := fmt.Sscanf(string(text), "ue: %d", &count); err == nil {
			reading.countECC(block, count)
		}
	}
}

// ProcessMemory adds up what each process holds on an AMD device.
func ProcessMemory(sys string, device gpu.Device) *uint64 {
	folder := filepath.Join(sys, "class/kfd/kfd/proc")
	processes, err := os.ReadDir(folder)
	if err != nil || device.KFDID == 0 {
		return nil
	}
	var total uint64
	for _, process := range processes {
		if used := readNumber(filepath.Join(folder, process.Name(), fmt.Sprint("vram_", device.KFDID))); used != nil {
			total += *used
		}
	}
	return &total
}

func readNumber(path string) *uint64 {
	text, _ := os.ReadFile(path)
	number, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return nil
	}
	return &number
}
