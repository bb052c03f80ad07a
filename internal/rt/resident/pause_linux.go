package resident

import (
	"syscall"
	"unsafe"
)

// pause sleeps for about as long as another thread takes to wake. It keeps its P: time.Sleep
// would take a millisecond on an idle host, and a time slice on a busy one.
func pause() {
	length := syscall.Timespec{Nsec: 100_000}
	_, _, _ = syscall.RawSyscall(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&length)), 0, 0)
}
