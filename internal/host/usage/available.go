package usage

import (
	"os"
	"path"
	"strconv"
	"strings"
)

// AvailableMemory returns the host memory that new processes can take, within the limits of this
// process's control groups. It returns 0 if it cannot tell.
func AvailableMemory() uint64 { return availableMemory("/proc", "/sys/fs/cgroup") }

func availableMemory(proc, cgroups string) uint64 {
	read := func(name string) string {
		text, _ := os.ReadFile(name)
		return strings.TrimSpace(string(text))
	}
	available, _ := sizeField(read(proc+"/meminfo"), "MemAvailable")
	for line := range strings.Lines(read(proc + "/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && fields[1] != "memory" {
			continue
		}
		top, limitFile, anonymous := cgroups, "memory.max", "anon "
		if fields[1] == "memory" { // cgroup v1
			top, limitFile, anonymous = cgroups+"/memory", "memory.limit_in_bytes", "total_rss "
		}
		// A container may see its own group at the top, so every level is tried.
		for group := path.Clean("/" + fields[2]); ; group = path.Dir(group) {
			if limit, err := strconv.ParseUint(read(path.Join(top, group, limitFile)), 10, 64); err == nil {
				var taken uint64 // cached files give way, so they do not count
				for entry := range strings.Lines(read(path.Join(top, group, "memory.stat"))) {
					if value, ok := strings.CutPrefix(entry, anonymous); ok {
						taken, _ = strconv.ParseUint(strings.TrimSpace(value), 10, 64)
					}
				}
				available = min(available, limit-min(taken, limit))
			}
			if group == "/" {
				break
			}
		}
	}
	return available
}
