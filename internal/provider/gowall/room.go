package gowall

import (
	"runtime/metrics"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

func errNoRoom(bytes, limit int64) error {
	return fault.Unavailable.Errorf("a look at every goroutine takes about %s, and the server's memory limit of %s has no room for that; raise DIAG_MEMORY_LIMIT",
		parse.FormatSize(bytes), parse.FormatSize(limit))
}

// checkSnapshotRoom refuses snapshots that would take over half of a session's memory limit.
func checkSnapshotRoom(l *pipe.Listener) error {
	if bytes := rt.GoroutineProfileBytes(); l.MemoryLimit != 0 && bytes > l.MemoryLimit/2 {
		return errNoRoom(bytes, l.MemoryLimit)
	}
	return nil
}

// snapshotGarbage counts what large snapshots have left for the collector. A host with
// many goroutines collects seldom, since their stacks count towards its heap, so that
// garbage would pile up far past the limit.
type snapshotGarbage struct {
	bytes  int64
	cycles uint64 // of the collector, when the count began
}

// admit reports whether a snapshot of so many bytes may be taken before the next collection.
func (g *snapshotGarbage) admit(bytes, limit int64) bool {
	if limit == 0 || bytes < limit/16 {
		return true
	}
	sample := [1]metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(sample[:])
	if cycles := sample[0].Value.Uint64(); cycles != g.cycles {
		g.bytes, g.cycles = 0, cycles
	}
	if g.bytes+bytes > limit/2 {
		return false
	}
	g.bytes += bytes
	return true
}
