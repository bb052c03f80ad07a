//go:build linux || darwin

package capture

import (
	"os"

	"golang.org/x/sys/unix"
)

// diskSpace returns the free bytes and the size of the file system that holds f.
// Pipes, devices and some network file systems have no size to tell.
func diskSpace(f *os.File) (free, size int64, ok bool) {
	var fs unix.Statfs_t
	conn, err := f.SyscallConn()
	if err != nil || conn.Control(func(fd uintptr) { err = unix.Fstatfs(int(fd), &fs) }) != nil || err != nil {
		return 0, 0, false
	}
	free, size = int64(fs.Bavail*blockSize(&fs)), int64(fs.Blocks*blockSize(&fs))
	return free, size, size > 0 && free >= 0
}
