// Package startup shortens the start of a program that imports it. Every test pays for the init
// functions of some 200 packages, and most of that time goes on first touches of memory.
//
// Go initialises a package as soon as it can once its imports are ready. This one must therefore
// import nothing above syscall, or it would run after the libraries that it is meant to help.
package startup

import (
	"runtime"
	"syscall"
	"unsafe"
)

const (
	// stackBytes and heapBytes are about what wrapping one command uses.
	stackBytes = 48 << 10
	heapBytes  = 1792 << 10
	// heapStep is small because the kernel holds up new threads and mappings during each call.
	heapStep = 128 << 10
	// populateWrite is MADV_POPULATE_WRITE. It changes no content, and Linux before 5.14 refuses it.
	populateWrite = 23
)

// heapTop is kept here so that it is allocated on the heap, just below what will be used next.
var heapTop *[16 << 10]byte

func init() {
	heapTop = new([16 << 10]byte)
	go mapAhead(uintptr(unsafe.Pointer(heapTop)))
	growStack(false)
	runtime.MemProfileRate = 0 // gRPC links the profiler, which turns its sampling on
}

// mapAhead takes the heap's page faults on another core, since init functions use only one.
func mapAhead(address uintptr) {
	address &^= uintptr(syscall.Getpagesize() - 1)
	for end := address + heapBytes; address < end; address += heapStep {
		if _, _, failed := syscall.RawSyscall(syscall.SYS_MADVISE, address, heapStep, populateWrite); failed != 0 {
			return
		}
	}
}

// growStack has a large frame, which it never needs to use. Growing a stack reads the tables of
// every function on it from the program's file, so that is best done once, while it is shallow.
//
//go:noinline
func growStack(use bool) {
	if use {
		var frame [stackBytes]byte
		touch(&frame)
	}
}

//go:noinline
func touch(frame *[stackBytes]byte) { frame[0] = 1 }
