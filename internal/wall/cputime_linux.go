package wall

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// timeOnCPU runs fn and returns the processor time that it used.
func timeOnCPU(fn func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.Timespec
	errBefore := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before)
	took := elapsed(fn)
	if errBefore != nil || unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after) != nil || after == before {
		return took // a sandbox may have no such clock, or a coarse one
	}
	return time.Duration(after.Nano() - before.Nano())
}
