package blackbox

import (
	"os"

	"golang.org/x/sys/windows"
)

// tryLock locks f until it is closed or its process ends. It never waits.
func tryLock(f *os.File, exclusive bool) error {
	flags := uint32(windows.LOCKFILE_FAIL_IMMEDIATELY)
	if exclusive {
		flags |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	// A locked byte cannot be read, so it is one far past the end.
	at := &windows.Overlapped{OffsetHigh: 1}
	return os.NewSyscallError("LockFileEx", windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, at))
}
