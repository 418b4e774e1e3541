// Package health tells a sick GPU from a bad test: it classes a failure by its output, reads the
// devices, and quarantines a GPU on evidence. It never resets one.
package health

import "gpushard/internal/result"

// sign is a kind of message. When output holds several, the greatest decides.
type sign int

const (
	signNone sign = iota
	signSetup
	signCrowding
	signTest
	signDevice
)

var causes = [...]result.Cause{
	signNone:     result.CauseTest,
	signSetup:    result.CauseSetup,
	signCrowding: result.CauseCrowding,
	signTest:     result.CauseTest,
	signDevice:   result.CauseDevice,
}

// messages are pieces of what ROCm, CUDA, their kernel drivers and the frameworks print.
// None is shorter than shortestMessage. docs/health.md lists them.
var messages = [...]struct {
	text string
	sign sign
}{
	{"reason :ECC", signDevice},
	{"DRAM ECC failure", signDevice},
	{"SRAM ECC failure", signDevice},
	{"uncorrectable ECC error", signDevice},
	{"CUDA_ERROR_ECC_UNCORRECTABLE", signDevice},
	{"device lost from bus", signDevice},
	{"GPU Recovery Failed", signDevice},
	{"GPU has fallen off the bus", signDevice},
	{"Unable to determine the device handle for GPU", signDevice},
	// A hang can be the test's doing or the GPU's. The retry on another GPU tells which.
	{"GPU Hang", signDevice},
	{"HW Exception by GPU", signDevice},
	{"Generic hang recovery", signDevice},
	{"MES failed to respond", signDevice},
	{"GPU reset begin", signDevice},
	{"timeout, signaled seq=", signDevice},
	{"unspecified launch failure", signDevice},
	{"the launch timed out and was terminated", signDevice},

	{"Memory access fault by GPU", signTest},
	{"Memory Fault Error", signTest},
	{"illegal memory access was encountered", signTest},
	{"device-side assert triggered", signTest},
	{"HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION", signTest},
	{"HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION", signTest},
	{"HSA_STATUS_ERROR_EXCEPTION", signTest},

	{"out of memory", signCrowding},
	{"Out of memory", signCrowding},
	{"OutOfMemory", signCrowding},
	{"ERROR_OUT_OF_MEMORY", signCrowding},
	{"HSA_STATUS_ERROR_OUT_OF_RESOURCES", signCrowding},
	{"STATUS_ALLOC_FAILED", signCrowding},
	{"OOM when allocating", signCrowding},
	{"is/are busy or unavailable", signCrowding},

	{"no ROCm-capable device is detected", signSetup},
	{"no CUDA-capable device is detected", signSetup},
	{"invalid device ordinal", signSetup},
	{"invalid device function", signSetup},
	{"no kernel image is available", signSetup},
}
