package capture

import "golang.org/x/sys/unix"

// blockSize returns the unit of a file system's counts.
func blockSize(fs *unix.Statfs_t) uint64 { return uint64(fs.Bsize) }
