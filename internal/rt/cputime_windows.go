package rt

import (
	"syscall"
	"time"
)

// CPUTime returns how long the process has run on a CPU, or -1 where that is not known.
func CPUTime() (user, system time.Duration) {
	var created, exited, inKernel, inUser syscall.Filetime
	self, err := syscall.GetCurrentProcess()
	if err != nil || syscall.GetProcessTimes(self, &created, &exited, &inKernel, &inUser) != nil {
		return -1, -1
	}
	length := func(t syscall.Filetime) time.Duration {
		return (time.Duration(t.HighDateTime)<<32 | time.Duration(t.LowDateTime)) * 100
	}
	return length(inUser), length(inKernel)
}
