//go:build unix

package goruntime

import (
	"syscall"
	"time"
)

func cpuTime() (user, system time.Duration) {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return unknown, unknown
	}
	return time.Duration(usage.Utime.Nano()), time.Duration(usage.Stime.Nano())
}
