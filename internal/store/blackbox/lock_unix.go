//go:build unix && !aix

package blackbox

import (
	"os"

	"golang.org/x/sys/unix"
)

// tryLock locks f until it is closed or its process ends. It never waits.
func tryLock(f *os.File, exclusive bool) error {
	how := unix.LOCK_SH
	if exclusive {
		how = unix.LOCK_EX
	}
	return os.NewSyscallError("flock", unix.Flock(int(f.Fd()), how|unix.LOCK_NB))
}
