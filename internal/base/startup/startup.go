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
	// stackBytes, heapBytes and codeBytes are about what wrapping one command reaches.
	stackBytes = 48 << 10
	heapBytes  = 1792 << 10
	codeBytes  = 10752 << 10
	// steps keeps each call short, since the kernel holds up new threads and mappings during one.
	steps = 14
	// These are MADV_POPULATE_READ and _WRITE. They change no content, and Linux before 5.14 refuses them.
	populateRead, populateWrite = 22, 23
)

// heapTop is kept here so that it is allocated on the heap, just below what will be used next.
var heapTop *[16 << 10]byte

func init() {
	heapTop = new([16 << 10]byte)
	earlyCode := runtime.GC // the linker puts the runtime first
	go mapAhead(uintptr(unsafe.Pointer(heapTop)), **(**uintptr)(unsafe.Pointer(&earlyCode)))
	growStack(false)
	runtime.MemProfileRate = 0 // gRPC links the profiler, which turns its sampling on
}

// mapAhead takes page faults on another core, since init functions use only one.
func mapAhead(heap, code uintptr) {
	for step := range uintptr(steps) {
		populate(heap+step*heapBytes/steps, heapBytes/steps, populateWrite)
		populate(code+step*codeBytes/steps, codeBytes/steps, populateRead)
	}
}

// populate ignores failure, after which the pages are mapped when they are touched.
func populate(address, length, how uintptr) {
	_, _, _ = syscall.RawSyscall(syscall.SYS_MADVISE, address&^uintptr(syscall.Getpagesize()-1), length, how)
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
