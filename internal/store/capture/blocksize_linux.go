package capture

import (
	"cmp"

	"golang.org/x/sys/unix"
)

// blockSize returns the unit of a file system's counts. On Linux that is Frsize: Bsize is
// the best size for a transfer, which on virtiofs is 256 times as much.
func blockSize(fs *unix.Statfs_t) uint64 { return cmp.Or(uint64(fs.Frsize), uint64(fs.Bsize)) }
