package gowall

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// timeOnCPU runs fn and returns the processor time that it used, or somewhat more
// unless exact is set.
//
// To be exact it must keep to one thread. Handing the P from thread to thread can
// then leave two of the host's on one core, which costs more than a snapshot.
func timeOnCPU(fn func(), exact bool) time.Duration {
	clock := int32(unix.CLOCK_PROCESS_CPUTIME_ID)
	if exact {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		clock = unix.CLOCK_THREAD_CPUTIME_ID
	}
	var before, after unix.Timespec
	errBefore := unix.ClockGettime(clock, &before)
	took := elapsed(fn)
	if errBefore != nil || unix.ClockGettime(clock, &after) != nil || after == before {
		return took // a sandbox may have no such clock, or a coarse one
	}
	return min(took, time.Duration(after.Nano()-before.Nano()))
}
