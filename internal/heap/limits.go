package heap

import (
	"runtime"
	"time"

	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
)

// Limits is what a survey could not see. A size is 0 where it is too small to matter.
type Limits struct {
	heapwalk.Totals
	// StoppedAfter is the timeout of a partial walk, and LostGrowth says that growth was asked of it.
	StoppedAfter time.Duration
	LostGrowth   bool
	// ProfileRate is the bytes allocated for each sample of the heap profile.
	ProfileRate int64
	// Untouched says that Go's parts add up to more than is resident.
	Untouched bool
	// Missing is how much more the last collection found alive than a whole walk did.
	Missing int64
	// Forgotten is held by roots that there was no room to tell apart, and Shortage ends a sentence with why.
	Forgotten int64
	Shortage  string
	// Merged is counted for its holder, but not for its path.
	Merged int64
	// Shrunk is what other holders lost while these grew.
	Shrunk int64
	// Own is diagpipe's part of the heap, and OwnGrowth what that gained.
	Own, OwnGrowth int64
}

func (r *Report) findLimits(totals heapwalk.Totals, o Options) {
	l, m := &r.Limits, &r.Memory
	l.Untouched = m.ResidentBytes > 0 && m.Accounted() > m.ResidentBytes/10*11
	if r.Method == MethodProfile {
		l.ProfileRate = int64(runtime.MemProfileRate)
		return
	}
	l.Totals = totals
	if !r.Partial && r.FoundBytes < m.LiveBytes/10*9 {
		l.Missing = m.LiveBytes - r.FoundBytes
	}
	var merged, shrunk int64
	for n := range r.nodes {
		if n.Kind == heapwalk.Unknown {
			l.Forgotten, l.Shortage = l.Forgotten+n.bytes, shortage(o.Memory)
		} else if n.Rest && n.parent.Kind != heapwalk.Unknown {
			merged += n.bytes
		}
		if n.parent == nil {
			shrunk -= min(n.growth, 0)
		}
	}
	if merged > r.FoundBytes/20 {
		l.Merged = merged
	}
	if shrunk > leastSeparate && shrunk*2 > total(r.roots) {
		l.Shrunk = shrunk
	}
}
