package usage

import (
	"sync"
	"time"

	"gpushard/internal/host/gpu"
	"gpushard/third_party/nvml"
)

// listLife lets the trees on one GPU share a list, which takes the driver a millisecond to make.
const listLife = firstPause

// nvmlProcesses asks NVML what each process holds. It starts the library only when a tree has
// opened a GPU, so a test that uses none never pays for that.
type nvmlProcesses struct {
	path string

	mutex   sync.Mutex
	tried   bool
	library *nvml.Library
	lists   map[string]processList
}

type processList struct {
	memory map[int]uint64
	made   time.Time
}

// memory returns nil if NVML cannot tell.
func (n *nvmlProcesses) memory(device gpu.Device) map[int]uint64 {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if !n.tried {
		n.tried, n.lists = true, map[string]processList{}
		if library, err := nvml.Open(n.path); err == nil {
			n.library = &library
		}
	}
	if list := n.lists[device.ID]; n.library == nil || time.Since(list.made) < listLife {
		return list.memory
	}
	handle, err := n.library.ByPCI(device.Card)
	if device.Partitioned {
		handle, err = n.library.ByUUID(device.UUID)
	}
	list := processList{made: time.Now()}
	if err == nil {
		list.memory, _ = handle.ProcessMemory()
	}
	n.lists[device.ID] = list
	return list.memory
}

// close leaves alone a library that is stuck in a call.
func (n *nvmlProcesses) close() {
	if !n.mutex.TryLock() {
		return
	}
	defer n.mutex.Unlock()
	if n.library != nil {
		n.library.Close()
	}
	n.tried, n.library = true, nil
}
