package memory

import (
	"io/fs"
	"math"
	"os"
	"runtime/debug"

	"github.com/diagpipe/diagpipe/internal/cgroup"
)

// MinLimit is the least limit under which a session can start.
const MinLimit = 1 << 20

// DefaultLimit returns 256 MiB, or a tenth of the cgroup's memory limit or
// of GOMEMLIMIT where that is less.
func DefaultLimit() int64 {
	least := debug.SetMemoryLimit(-1) // a negative limit only reads it
	cgroup.Tighten(&least, cgroup.ReadMemory(os.DirFS("/")).Least)
	return max(min(256<<20, least/10), MinLimit)
}

// memoryLeft returns how much more the process can take before its container, or the
// machine, is full. root is the root of the file system.
func memoryLeft(root fs.FS) int64 {
	left := int64(math.MaxInt64)
	machine, _ := fs.ReadFile(root, "proc/meminfo") // absent but on Linux
	if kib := cgroup.Value(string(machine), "MemAvailable:"); kib != cgroup.Unknown {
		left = kib << 10
	}
	if m := cgroup.ReadMemory(root); m.Limit > 0 {
		left = min(left, max(m.Limit-max(m.Used, 0), 0))
	}
	return left
}
