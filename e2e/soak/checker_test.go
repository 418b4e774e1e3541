package soak_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
)

// checker keeps its own books, and shares no code with the product.
type checker struct {
	t    *testing.T
	gpus int

	mu               sync.Mutex
	entries          map[*entry]bool
	launched, grants int
	peak             int
	mostOvertaken    int
}

type entry struct {
	caller
	launchNumber int
	// queuedAt is the number of launches when the caller said that it waits, and 0 if it has not.
	queuedAt, overtaken int
	killed, wasStopped  bool
	gpus                []string
	processes           []int
}

func newChecker(t *testing.T, gpus int) *checker {
	return &checker{t: t, gpus: gpus, entries: map[*entry]bool{}}
}

func (c *checker) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

func (c *checker) launch(who caller) (e *entry) {
	c.locked(func() {
		c.launched++
		e = &entry{caller: who, launchNumber: c.launched}
		c.entries[e] = true
	})
	return e
}

func (c *checker) queued(e *entry) {
	c.locked(func() {
		if e.queuedAt == 0 {
			e.queuedAt = c.launched
		}
	})
}

func (c *checker) excuse(e *entry)  { c.locked(func() { e.killed = true }) }
func (c *checker) stopped(e *entry) { c.locked(func() { e.wasStopped = true }) }
func (c *checker) leave(e *entry)   { c.locked(func() { delete(c.entries, e) }) }

func (c *checker) granted() (n int) {
	c.locked(func() { n = c.grants })
	return n
}

func (c *checker) started(e *entry, gpus []string, processes ...int) {
	c.locked(func() {
		c.grants++
		e.gpus, e.processes = gpus, processes
		if len(gpus) != e.count {
			c.t.Errorf("%+v got GPUs %q", e.caller, gpus)
		}
		c.checkOrder(e)
		c.checkBookings(e)
	})
}

// checkOrder allows for tests that are granted in order and report out of order. That cannot
// happen across one that takes the whole host.
func (c *checker) checkOrder(e *entry) {
	for earlier := range c.entries {
		if earlier.queuedAt == 0 || e.launchNumber <= earlier.queuedAt || earlier.gpus != nil || earlier.killed || earlier.capped {
			continue
		}
		if earlier.count == c.gpus || e.count == c.gpus {
			c.t.Errorf("%+v overtook %+v", e.caller, earlier.caller)
		}
		if !earlier.wasStopped {
			earlier.overtaken++
			c.mostOvertaken = max(c.mostOvertaken, earlier.overtaken)
		}
		if earlier.overtaken == 2*callers {
			c.t.Errorf("%+v is starving", earlier.caller)
		}
	}
}

// checkBookings counts the tests that still run now, having all started before, and so overlap.
func (c *checker) checkBookings(e *entry) {
	const whole = 8 // every share is a number of eighths
	slots, memory, capped, holders := map[string]int{}, map[string]int{}, 0, 0
	for other := range c.entries {
		if other.gpus == nil {
			continue
		}
		holders++
		related := other.capped && e.capped || slices.ContainsFunc(other.gpus, func(gpu string) bool { return slices.Contains(e.gpus, gpu) })
		if !related || !slices.ContainsFunc(other.processes, running) {
			continue
		}
		if other.capped {
			capped++
		}
		for _, gpu := range other.gpus {
			slots[gpu] += whole / other.slots
			if memory[gpu] += other.memory; other.memory == 0 {
				memory[gpu] += vramGiB / other.slots
			}
			if slots[gpu] > whole || memory[gpu] > vramGiB || capped > runCap {
				c.t.Errorf("overbooked by %+v: GPU %s has %d eighths and %d GiB taken, and %d capped tests run", e.caller, gpu, slots[gpu], memory[gpu], capped)
			}
		}
	}
	c.peak = max(c.peak, holders)
}

// running is false from the moment a process begins to exit, which is before it lets go of its files.
func running(pid int) bool {
	const flagsField, exiting = 6, 0x4
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return false
	}
	flags, _ := strconv.Atoi(string(bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])[flagsField]))
	return flags&exiting == 0
}

// processesWith finds the soak's own processes by an entry of their environment.
func processesWith(variable string) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		if bytes.Contains(append([]byte{0}, env...), []byte("\x00"+variable+"\x00")) && running(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}
