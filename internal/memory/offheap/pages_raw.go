//go:build linux && (amd64 || arm64)

package offheap

import (
	"syscall"
	"unsafe"
)

// These calls are raw, as the runtime's own are. An ordinary one can lose its P,
// and on a busy host then waits 10 ms or more for another: freeing a recording's
// hundreds of segments would hold up the collector for most of a second.

// unmapStep bounds one call, since the garbage collector must wait for it.
const unmapStep = 1 << 20

func mapPages(size int) []byte {
	address, _, errno := syscall.RawSyscall6(syscall.SYS_MMAP, 0, uintptr(size),
		syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE, ^uintptr(0), 0)
	if errno != 0 {
		return nil
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), size)
}

func unmapPages(b []byte) {
	for len(b) > 0 {
		n := min(len(b), unmapStep)
		// It fails only where the kernel is out of mappings; the pages then stay.
		_, _, _ = syscall.RawSyscall(syscall.SYS_MUNMAP, uintptr(unsafe.Pointer(&b[0])), uintptr(n), 0)
		b = b[n:]
	}
}
