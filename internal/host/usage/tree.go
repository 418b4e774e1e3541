package usage

import (
	"os"
	"strconv"
	"strings"
	"sync"

	"gpushard/internal/host/proc"
)

func procFolder(pid int) string { return "/proc/" + strconv.Itoa(pid) }

var kernelListsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

// tree lists root, unless that is the caller, and the processes below it.
func tree(root int) []int {
	pids := []int{root}
	if kernelListsChildren() {
		for i := 0; i < len(pids); i++ {
			pids = append(pids, children(pids[i])...)
		}
	} else {
		pids = append(pids, proc.Descendants(root)...)
	}
	if root == os.Getpid() {
		return pids[1:]
	}
	return pids
}

func children(pid int) (pids []int) {
	tasks := procFolder(pid) + "/task/"
	threads, _ := namesIn(tasks)
	for _, thread := range threads {
		list, _ := os.ReadFile(tasks + thread + "/children")
		for word := range strings.FieldsSeq(string(list)) {
			if child, err := strconv.Atoi(word); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}

func namesIn(folder string) ([]string, error) {
	dir, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(-1)
}

// residentMemory counts mapped files once, since a tree's processes mostly map the same libraries.
func residentMemory(pids []int, root int, ownPeaks bool) uint64 {
	var private, files, highWater uint64
	for _, pid := range pids {
		status, _ := os.ReadFile(procFolder(pid) + "/status")
		mapped, _ := sizeField(string(status), "RssFile")
		resident, _ := sizeField(string(status), "VmRSS")
		private, files = private+resident-min(mapped, resident), max(files, mapped)
		// The kernel's own peak catches what samples miss, but a worker's may be an earlier test's.
		if peak, _ := sizeField(string(status), "VmHWM"); pid != root && ownPeaks {
			highWater = max(highWater, peak)
		}
	}
	return max(private+files, highWater)
}

// field returns the value on the "name: value" line of a file in /proc.
func field(text, name string) (value string, ok bool) {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, name); ok && strings.HasPrefix(rest, ":") {
			return strings.TrimSpace(rest[1:]), true
		}
	}
	return "", false
}

// sizeField returns a field in bytes. A number with no unit is bytes already.
func sizeField(text, name string) (bytes uint64, ok bool) {
	value, _ := field(text, name)
	digits, unit, _ := strings.Cut(value, " ")
	bytes, err := strconv.ParseUint(digits, 10, 64)
	switch unit {
	case "kB", "KiB":
		bytes <<= 10
	case "MiB":
		bytes <<= 20
	}
	return bytes, err == nil
}
