package model

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// segment is a stretch of one goroutine's life in one state. It lasts until the next
// begins. There can be millions, so it is packed into 24 bytes.
type segment struct {
	start int64
	// waker is the goroutine that ended this wait. Timers and the network have none.
	waker *goroutine
	// stack is where it waits or was seen running. A goroutine that has been
	// woken keeps the stack of its wait until it runs.
	stack  gotrace.StackID
	packed uint32 // the state, and above it the waker's stack
}

const stateBits = 4

func (s segment) state() frames.State { return frames.State(s.packed & (1<<stateBits - 1)) }

func (s segment) wakerStack() gotrace.StackID { return gotrace.StackID(s.packed >> stateBits) }

type goroutine struct {
	id       uint64
	segments []segment
	*worked

	creator      *goroutine
	created      int64
	startedFor   *mark // set only if it may watch a transaction
	creatorStack gotrace.StackID
	dropped      bool  // there was no room for more of its segments
	indexed      bool  // a walk or a lock's moves hold indexes of its segments, so it cannot be shed
	queued       int64 // how long it has waited for a CPU since it last blocked
}

// worked is a goroutine's activities.
type worked struct {
	marks  []*mark // those that began on it, by start
	open   []*mark // those that have not ended, innermost last
	early  []*mark // those that ended on it, but began before the trace
	passes []*mark // the work on it that nobody declared
}

// noWork is shared by the many goroutines that have none, and is never written.
var noWork = &worked{}

// mayWork gives g a [worked] of its own, and reports whether there was room.
func (t *trace) mayWork(g *goroutine) bool {
	if g.worked == noWork {
		g.worked = cmp.Or(allocate(t.room, worked{}, 0), noWork)
	}
	return g.worked != noWork
}

// last returns the latest segment, or nil.
func (g *goroutine) last() *segment {
	if len(g.segments) == 0 {
		return nil
	}
	return &g.segments[len(g.segments)-1]
}

// find returns the index of the segment that holds t, or -1.
func (g *goroutine) find(t int64) int {
	return sort.Search(len(g.segments), func(i int) bool { return g.segments[i].start > t }) - 1
}

func (g *goroutine) end(i int) int64 {
	if i+1 < len(g.segments) {
		return g.segments[i+1].start
	}
	return math.MaxInt64
}

// queuedBefore returns how long g waited for a CPU within part, since it last blocked.
func (g *goroutine) queuedBefore(part Interval) (sum int64) {
	for i := g.find(part.To - 1); i >= 0 && g.end(i) > part.From && !g.segments[i].state().Blocked(); i-- {
		if g.segments[i].state() == frames.Runnable {
			sum += min(g.end(i), part.To) - max(g.segments[i].start, part.From)
		}
	}
	return sum
}

// lookBack bounds a search through a goroutine's latest segments.
const lookBack = 16

// latest returns the index of the last segment before i whose state is wanted, or -1.
func (g *goroutine) latest(i int, wanted func(frames.State) bool) int {
	for j := i - 1; j >= max(0, i-lookBack); j-- {
		if wanted(g.segments[j].state()) {
			return j
		}
	}
	return -1
}

// mark is an activity, as the trace shows it.
type mark struct {
	activity.Mark
	Interval       // from is 0 if the trace lacks the start
	starter, ender *goroutine
	enclosing      *mark // the innermost that was open on starter when this began
	queued         int64 // how long its goroutine waited for a CPU just before
	inferred       bool
}

// maxAncestors bounds every climb through parents, which a damaged file could make a cycle.
const maxAncestors = 64

// markAt returns the innermost activity that began on g and was open at t.
func (g *goroutine) markAt(t int64) *mark {
	after := sort.Search(len(g.marks), func(i int) bool { return g.marks[i].From > t })
	if after > 0 {
		for k := g.marks[after-1]; k != nil; k = k.enclosing {
			if k.To >= t {
				return k
			}
		}
	}
	if i := slices.IndexFunc(g.early, func(k *mark) bool { return k.To >= t }); i >= 0 {
		return g.early[i]
	}
	return nil
}

// passAt returns the inferred request that g was in at t, or nil.
func (g *goroutine) passAt(t int64) *mark {
	after := sort.Search(len(g.passes), func(i int) bool { return g.passes[i].From > t })
	if after > 0 && g.passes[after-1].To >= t {
		return g.passes[after-1]
	}
	return nil
}

// startedBy reports whether g started child, or an ancestor of it, at or after since.
func startedBy(child, g *goroutine, since int64) bool {
	for depth := 0; child != nil && child.created >= since && depth < maxAncestors; depth++ {
		if child = child.creator; child == g {
			return true
		}
	}
	return false
}
