package gpu

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// system is the folder under which /sys, /proc and /dev are found. It is empty outside tests.
type system string

// read returns a small kernel file without its surrounding space. Discovery reads dozens before
// each test, so this makes three system calls where os.ReadFile makes ten.
func (s system) read(path string) (string, error) {
	fd, err := s.open(path, unix.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var page [4096]byte
	n, err := unix.Read(fd, page[:])
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(string(page[:n])), nil
}

func (s system) open(path string, flags int) (int, error) {
	for {
		fd, err := unix.Open(string(s)+path, flags|unix.O_CLOEXEC, 0)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func (s system) exists(path string) bool { return unix.Access(string(s)+path, unix.F_OK) == nil }

// entries returns the paths of those entries of a folder whose names have a prefix, in order.
func (s system) entries(folder, prefix string) (paths []string) {
	all, _ := os.ReadDir(string(s) + folder)
	for _, entry := range all {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, folder+"/"+entry.Name())
		}
	}
	return paths
}

// cardNUMANode returns the NUMA node of a PCI device, or -1.
func (s system) cardNUMANode(card string) int {
	text, _ := s.read("/sys/bus/pci/devices/" + card + "/numa_node")
	if node, err := strconv.Atoi(text); err == nil {
		return node
	}
	return -1
}

// maxCPUs bounds a CPU list. Linux allows 8,192 CPUs.
const maxCPUs = 1 << 16

// NodeCPUs returns the CPUs of a NUMA node.
func NodeCPUs(node int) ([]int, error) {
	if node < 0 {
		return nil, errors.New("the GPU's NUMA node is unknown")
	}
	path := fmt.Sprintf("/sys/devices/system/node/node%d/cpulist", node)
	text, err := system("").read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	cpus, ok := parseCPUList(text)
	if !ok {
		return nil, fmt.Errorf("%s holds %q, which is not a list of CPUs", path, text)
	}
	return cpus, nil
}

func parseCPUList(text string) (cpus []int, ok bool) {
	if text == "" {
		return nil, true // a node with memory only
	}
	for entry := range strings.SplitSeq(text, ",") {
		first, last, ok := parseRange(entry)
		if !ok || len(cpus)+last-first >= maxCPUs {
			return nil, false
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, true
}

// parseRange reads "3" or "0-7".
func parseRange(text string) (first, last int, ok bool) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	low, lowErr := strconv.ParseUint(from, 10, 31)
	high, highErr := strconv.ParseUint(to, 10, 31)
	return int(low), int(high), lowErr == nil && highErr == nil && low <= high
}
