package goruntime

import (
	"syscall"
	"time"
)

func cpuTime() (user, system time.Duration) {
	var created, exited, inKernel, inUser syscall.Filetime
	self, err := syscall.GetCurrentProcess()
	if err != nil || syscall.GetProcessTimes(self, &created, &exited, &inKernel, &inUser) != nil {
		return unknown, unknown
	}
	length := func(t syscall.Filetime) time.Duration {
		return (time.Duration(t.HighDateTime)<<32 | time.Duration(t.LowDateTime)) * 100
	}
	return length(inUser), length(inKernel)
}
