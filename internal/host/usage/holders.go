package usage

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpushard/internal/host/gpu"
)

// holder is a process that has a GPU's device node open.
type holder struct {
	pid int
	// renderFiles maps each descriptor of an AMD render node to that node's minor.
	renderFiles map[string]int
}

// nodePatterns match the device nodes, under /dev, through which each vendor's GPUs are used.
var nodePatterns = map[gpu.Vendor][]string{
	gpu.AMD:    {"kfd", "dri/renderD*"},
	gpu.NVIDIA: {"nvidiactl", "nvidia[0-9]*", "nvidia-uvm", "dxg", "nvgpu/*/ctrl"},
}

func deviceNodes(dev string, devices []gpu.Device) (nodes []string) {
	for vendor, patterns := range nodePatterns {
		if slices.ContainsFunc(devices, func(d gpu.Device) bool { return d.Vendor == vendor }) {
			for _, pattern := range patterns {
				found, _ := filepath.Glob(dev + "/" + pattern)
				nodes = append(nodes, found...)
			}
		}
	}
	return nodes
}

// holders returns the processes that have a GPU open. They are not all readable if one is set-user-ID, for example.
func (m *Meter) holders(pids []int) (holders []holder, allReadable bool) {
	allReadable = true
	for _, pid := range pids {
		folder := procFolder(pid) + "/fd/"
		descriptors, err := namesIn(folder)
		if errors.Is(err, fs.ErrPermission) && !hasEnded(pid) {
			allReadable = false
		}
		found := holder{pid: pid}
		for _, descriptor := range descriptors {
			path, err := os.Readlink(folder + descriptor)
			if errors.Is(err, fs.ErrPermission) && !hasEnded(pid) {
				allReadable = false
			}
			if !slices.Contains(m.nodes, path) {
				continue
			}
			if found.renderFiles == nil {
				found.renderFiles = map[string]int{}
			}
			if minor, err := strconv.Atoi(strings.TrimPrefix(path, m.dev+"/dri/renderD")); err == nil {
				found.renderFiles[descriptor] = minor
			}
		}
		if found.renderFiles != nil {
			holders = append(holders, found)
		}
	}
	return holders, allReadable
}

// hasEnded reports whether a process has given up its memory, after which only root may list its files.
func hasEnded(pid int) bool {
	status, _ := os.ReadFile(procFolder(pid) + "/status")
	_, hasMemory := field(string(status), "VmRSS")
	return !hasMemory
}

// gpuMemory returns what the holders have on each device, by its ID.
func (m *Meter) gpuMemory(holders []holder, devices []gpu.Device) map[string]uint64 {
	if len(holders) == 0 {
		return nil
	}
	memory := map[string]uint64{}
	for _, device := range devices {
		if device.Vendor == gpu.AMD {
			memory[device.ID] = max(m.drmMemory(holders, device), m.kfdMemory(holders, device))
			continue
		}
		// An older driver lists the host's PIDs inside a container. None matches, so the memory stays unknown.
		byPID := m.nvidia.memory(device)
		for _, holder := range holders {
			memory[device.ID] += byPID[holder.pid]
		}
	}
	return memory
}
