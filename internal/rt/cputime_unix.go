//go:build unix

package rt

import (
	"syscall"
	"time"
)

// CPUTime returns how long the process has run on a CPU, or -1 where that is not known.
func CPUTime() (user, system time.Duration) {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return -1, -1
	}
	return time.Duration(usage.Utime.Nano()), time.Duration(usage.Stime.Nano())
}
