package health

import (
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

// readSysfs reads an AMD device from the driver's own files.
func readSysfs(sys string, device gpu.Device) Reading {
	card := filepath.Join(sys, "bus/pci/devices", device.Card)
	if _, err := os.Stat(card); err != nil {
		card = filepath.Join(sys, fmt.Sprintf("class/drm/renderD%d/device", device.RenderMinor))
	}
	reading := Reading{UncorrectableECC: sysfsUncorrectable(card), Lost: sysfsLost(sys, card, device)}
	if device.Partitioned {
		// The card's figure would charge each partition with its neighbours' memory.
		reading.MemoryUsed = processMemory(sys, device)
	} else {
		reading.MemoryUsed = readNumber(filepath.Join(card, "mem_info_vram_used"))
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

func sysfsUncorrectable(card string) *uint64 {
	var total *uint64
	files, _ := filepath.Glob(filepath.Join(card, "ras", "*_err_count"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		var count uint64
		if _, err := fmt.Sscanf(string(text), "ue: %d", &count); err != nil {
			continue
		}
		if total == nil {
			total = new(uint64)
		}
		*total += count
	}
	return total
}

// processMemory adds up what each process holds on the device.
func processMemory(sys string, device gpu.Device) *uint64 {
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
