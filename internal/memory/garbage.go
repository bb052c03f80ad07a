package memory

import (
	"fmt"
	"math"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

// Collections that we start may take one part in askedRest of the time, after a first
// burst, for work that someone waits for; and one part in backgroundRest for the rest.
// So may all those of a large heap, each of which takes seconds of CPU.
const (
	askedRest      = 4
	askedBurst     = 3 * time.Second
	backgroundRest = 100
	largeHeap      = 512 << 20 // bytes that the collector must scan
)

const gcCycles = "/gc/cycles/total:gc-cycles"

// heap counts what our work has left on the process's heap.
var heap struct {
	ever atomic.Int64 // all garbage so far

	mu       sync.Mutex
	cycles   uint64 // of the collector, when garbage was last 0
	garbage  int64
	expected int64 // by all Garbage values together

	collecting sync.Mutex // held during a collection of ours, and guards the rest
	took       time.Duration
	ended      time.Time
	paidUntil  time.Time // when the rests that collections have earned are over
}

// Garbage is one piece of work that makes the runtime allocate what nobody can free, as
// a look at every goroutine does.
//
// Garbage is resident until the next collection. A host with a large heap or many stacks
// may not collect for minutes, so it is counted against the room until then. When there
// is no room for more, a collection is started if that can be afforded, and otherwise
// the work is refused. One goroutine uses a Garbage at a time.
type Garbage struct {
	Limit *Limit // nil grants everything
	// Background marks work that nobody waits for. It gets less room and fewer collections.
	Background bool

	expected int64
}

// Expect sets aside room for what the work may leave next, in place of what the last call
// did. After an error, which says why there is no room, the last call's still holds.
func (g *Garbage) Expect(bytes int64) error {
	if g.Limit == nil || g.tryExpect(bytes) || bytes <= g.Most() && g.makeRoom(bytes) {
		return nil
	}
	return fmt.Errorf("that takes about %s more, and %s", mebibytes(bytes), g.Limit.Shortage())
}

// Leave counts garbage that the work has left. Any goroutine may call it.
func (g *Garbage) Leave(bytes int64) {
	heap.mu.Lock()
	defer heap.mu.Unlock()
	heap.garbage = uncollectedLocked() + bytes
	heap.ever.Add(bytes)
}

// Done gives back the room that was set aside. The Garbage may be used again.
func (g *Garbage) Done() {
	heap.mu.Lock()
	defer heap.mu.Unlock()
	heap.expected -= g.expected
	g.expected = 0
}

// counted returns how much of the room may be taken once garbage is counted in. The rest is
// for what estimates miss, and for what is left while a collection runs.
func counted(room int64) int64 { return room / 3 * 2 }

// hostCollectsSoon reports whether the heap is too small for garbage to pile up. Ours then only
// passes through the few pages that the host's own does.
func (l *Limit) hostCollectsSoon() bool {
	const smallHeadroom = 16 << 20
	headroom := metric("/gc/heap/goal:bytes") - metric("/gc/heap/live:bytes")
	return headroom <= smallHeadroom && int64(headroom) <= l.containerShare()/3
}

// Most returns the most that Expect could grant, with no other garbage. A full server still
// has an eighth of its room.
func (g *Garbage) Most() int64 {
	room := g.Limit.Room()
	if g.Limit == nil {
		return room
	}
	if g.Limit.hostCollectsSoon() {
		return room
	}
	most := counted(room) - g.Limit.recorded.Load() - g.Limit.reading.Load()
	if g.Background {
		most = min(most, room/2)
	}
	return max(most, room/8)
}

func (g *Garbage) tryExpect(bytes int64) bool {
	most, piles := g.Most(), !g.Limit.hostCollectsSoon()
	heap.mu.Lock()
	defer heap.mu.Unlock()
	expected := heap.expected - g.expected + bytes
	if expected > most || piles && uncollectedLocked()+expected > most {
		return false
	}
	heap.expected, g.expected = expected, bytes
	return true
}

func (g *Garbage) makeRoom(bytes int64) bool {
	if g.Limit.hostCollectsSoon() {
		return false // others have the room, and a collection would not change that
	}
	heap.collecting.Lock()
	defer heap.collecting.Unlock()
	// Another's collection may have ended meanwhile.
	return g.tryExpect(bytes) || uncollected() > 0 && g.collectLocked() && g.tryExpect(bytes)
}

// Collect runs the collector if that can be afforded, and reports whether it did.
func (g *Garbage) Collect() bool {
	heap.collecting.Lock()
	defer heap.collecting.Unlock()
	return g.collectLocked()
}

func (g *Garbage) collectLocked() bool {
	began := time.Now()
	seldom := g.Background || metric("/gc/scan/total:bytes") > largeHeap
	if seldom && began.Sub(heap.ended) < backgroundRest*heap.took ||
		heap.paidUntil.Sub(began) > askedRest*askedBurst || hostNeverCollects() {
		return false
	}
	before := heap.ever.Load()
	debug.FreeOSMemory() // a mere collection would leave the pages resident, and not all can be used again
	heap.mu.Lock()
	heap.cycles, heap.garbage = metric(gcCycles), heap.ever.Load()-before // what is made during a collection outlasts it
	heap.mu.Unlock()
	heap.ended = time.Now()
	heap.took = heap.ended.Sub(began)
	if heap.paidUntil.Before(began) {
		heap.paidUntil = began
	}
	heap.paidUntil = heap.paidUntil.Add(askedRest * heap.took)
	return true
}

// hostNeverCollects reports whether GOGC is off with no GOMEMLIMIT, which is the host's to decide.
func hostNeverCollects() bool {
	return int64(metric("/gc/gogc:percent")) < 0 && metric("/gc/gomemlimit:bytes") == math.MaxInt64
}

func uncollected() int64 {
	heap.mu.Lock()
	defer heap.mu.Unlock()
	return uncollectedLocked()
}

func uncollectedLocked() int64 {
	if cycles := metric(gcCycles); cycles != heap.cycles {
		heap.garbage, heap.cycles = 0, cycles
	}
	return heap.garbage
}

func metric(name string) uint64 {
	sample := [1]metrics.Sample{{Name: name}}
	metrics.Read(sample[:])
	return sample[0].Value.Uint64()
}

// garbageLetsRead reports whether a read may take so many bytes more, beside the garbage
// that there is. It collects that if need be. An eighth of the room is always granted.
func (l *Limit) garbageLetsRead(bytes int64) bool {
	room := l.Room()
	fits := func() bool {
		garbage, reading := uncollected(), l.reading.Load()+bytes
		return garbage <= room/8 || garbage+reading+l.recorded.Load() <= counted(room)
	}
	if fits() || l.hostCollectsSoon() {
		return true
	}
	heap.collecting.Lock()
	defer heap.collecting.Unlock()
	return fits() || (&Garbage{Limit: l}).collectLocked() || l.reading.Load()+bytes <= max(room/8, l.leastReadRoom())
}

// leaveTables counts what a read has given back as garbage, as far as the heap has any:
// some reads take their memory outside it.
func leaveTables(bytes int64) {
	if bytes > 0 {
		unknown := int64(metric("/memory/classes/heap/objects:bytes")-metric("/gc/heap/live:bytes")) - uncollected()
		new(Garbage).Leave(max(min(bytes, unknown), 0))
	}
}
