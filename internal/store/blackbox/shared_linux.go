package blackbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/store/capture"
)

const (
	sharedDir    = "/dev/shm"
	sharedPrefix = "diagpipe-"
	// maxOrphans is how many tables may wait in sharedDir for somebody to find their deaths.
	maxOrphans = 16
)

// tablePaths returns where the table of the run in dir may lie.
func tablePaths(dir string) []string {
	return []string{filepath.Join(dir, tableFile), filepath.Join(sharedDir, sharedPrefix+filepath.Base(dir))}
}

// mapShared maps a new file that outlives the process, or returns nil. It takes only tmpfs:
// on a disk, a write to a mapped page can sleep for milliseconds while it holds a P.
func mapShared(dir string, size int) (memory []byte, unmap func()) {
	for _, path := range tablePaths(dir) {
		var fs unix.Statfs_t
		if unix.Statfs(filepath.Dir(path), &fs) != nil || fs.Type != unix.TMPFS_MAGIC {
			continue
		}
		if memory, err := mapFile(path, size); err == nil {
			return memory, func() { _ = unix.Munmap(memory) }
		}
		_ = os.Remove(path) // it may never have been made
	}
	return nil, nil
}

func mapFile(path string, size int) ([]byte, error) {
	f, err := create(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := tryLock(f, true); err != nil { // the mapping keeps the lock
		return nil, err
	}
	// A page that the file lacks would be a SIGBUS once tmpfs is full.
	if _, err := capture.Sparing(f).Write(make([]byte, size)); err != nil {
		return nil, err
	}
	return unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
}

func removeSharedTable(id string) { _ = os.Remove(filepath.Join(sharedDir, sharedPrefix+id)) } // most runs have none left

// sweepSharedTables bounds the tables of dead runs whose folders are gone or never looked at.
func sweepSharedTables() {
	entries, _ := os.ReadDir(sharedDir) // then there is nothing to sweep
	orphans := 0
	for _, e := range slices.Backward(entries) {
		if id, ok := strings.CutPrefix(e.Name(), sharedPrefix); ok && capture.IsID(id) && !isLocked(filepath.Join(sharedDir, e.Name())) {
			if orphans++; orphans > maxOrphans {
				removeSharedTable(id)
			}
		}
	}
}

// fileBehind returns the regular file that a descriptor writes to, and where it will write next.
func fileBehind(fd int) (path string, offset int64) {
	path, _ = os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd)) // "" is no file
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return "", 0
	}
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && flags&unix.O_APPEND != 0 {
		return path, info.Size()
	}
	offset, _ = unix.Seek(fd, 0, unix.SEEK_CUR) // a regular file can seek
	return path, offset
}
