package usage

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"gpushard/internal/host/gpu"
	"gpushard/internal/host/health"
)

// drmMemory reads the fdinfo of each open render node, which is the same in every namespace.
func (m *Meter) drmMemory(holders []holder, device gpu.Device) uint64 {
	var infos []string
	for _, holder := range holders {
		for descriptor, minor := range holder.renderFiles {
			if minor == device.RenderMinor {
				info, _ := os.ReadFile(procFolder(holder.pid) + "/fdinfo/" + descriptor)
				infos = append(infos, string(info))
			}
		}
	}
	return clientMemory(infos, len(infos) > 0 && health.UsesHostMemory(m.sys, device))
}

// clientMemory counts each client once, however many descriptors and processes share it.
func clientMemory(infos []string, usesHostMemory bool) (total uint64) {
	regions := []string{"vram"}
	if usesHostMemory {
		regions = append(regions, "gtt")
	}
	counted := map[string]bool{}
	for _, info := range infos {
		client, _ := field(info, "drm-client-id")
		if counted[client] {
			continue
		}
		counted[client] = true
		for _, region := range regions {
			bytes, ok := sizeField(info, "drm-resident-"+region)
			if !ok {
				bytes, _ = sizeField(info, "drm-memory-"+region) // its name on older kernels
			}
			total += bytes
		}
	}
	return total
}

// inHostNamespace relies on the kernel's first PID namespace having a fixed number.
var inHostNamespace = sync.OnceValue(func() bool {
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return namespace == "pid:[4026531836]"
})

// kfdMemory reads the compute driver's own count. It is filed by the host's PIDs, which inside a
// container would be other processes'.
func (m *Meter) kfdMemory(holders []holder, device gpu.Device) (total uint64) {
	if !inHostNamespace() {
		return 0
	}
	for _, holder := range holders {
		text, _ := os.ReadFile(fmt.Sprintf("%s/class/kfd/kfd/proc/%d/vram_%d", m.sys, holder.pid, device.KFDID))
		bytes, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
		total += bytes
	}
	return total
}
