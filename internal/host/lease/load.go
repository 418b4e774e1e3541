package lease

import "math"

// slack absorbs rounding, so that N shares of 1/N fill a GPU exactly.
const slack = 1e-9

// load is what the holders of one GPU have taken.
type load struct {
	// holders leaves out the spares.
	holders, spares int
	alone           bool
	// slots is the sum of their shares.
	slots float64
	// Those that declared memory count in declared and declarers; the others take their share of it.
	declared   uint64
	declarers  int
	undeclared float64
}

func (l load) plus(request Request) load {
	if l.alone = l.alone || request.Alone; request.Spare {
		l.spares++
		return l
	}
	share := 1 / float64(request.Slots)
	l.holders++
	l.slots += share
	if request.Memory > 0 {
		l.declared += request.Memory
		l.declarers++
	} else {
		l.undeclared += share
	}
	return l
}

// admits reports whether the GPU has room for one more request.
func (l load) admits(request Request, gpu GPU) bool {
	if request.Spare {
		return !l.alone
	}
	if request.Alone && l.spares > 0 {
		return false
	}
	if l.holders == 0 {
		return gpu.VRAM == 0 || request.Memory <= gpu.VRAM
	}
	if gpu.VRAM == 0 && (request.Memory > 0 || l.declarers > 0) {
		return false // with no size to go by, only being alone is safe
	}
	after := l.plus(request)
	return after.slots <= 1+slack && after.memory(gpu) <= 1+slack && (gpu.VRAM == 0 || after.declared <= gpu.VRAM)
}

// memory is the fraction of the GPU's memory that is spoken for.
func (l load) memory(gpu GPU) float64 {
	if gpu.VRAM == 0 {
		return l.undeclared
	}
	return l.undeclared + float64(l.declared+uint64(l.declarers)*gpu.Overhead)/float64(gpu.VRAM)
}

// weight orders GPUs by how full they are. It is rounded so that equal loads compare equal.
func (l load) weight(gpu GPU) float64 {
	return math.Round(max(l.slots, l.memory(gpu)) * 1e6)
}
