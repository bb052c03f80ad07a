package memory

import (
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
