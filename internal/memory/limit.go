package memory

import (
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// leastReadRoom is what reads have under any limit, if the container can spare it. An explanation needs about this much.
const leastReadRoom = 4 << 20

// Limit counts one server's memory. It is safe for concurrent use, and never keeps a writer waiting.
//
// What it shares out is its [Limit.Room], which is less than the limit in a container
// that is nearly full. [Garbage] may have what the rest leaves, and three kinds of work draw on it:
//
//   - Recordings stop an eighth short of the room. When [Limit.Take] refuses, their
//     store evicts old data and asks again.
//   - Buffers grow while their writers can neither wait nor evict, so they may use that
//     last eighth. Together they take no more than half of the room.
//   - Reads have the last eighth, or 4 MiB where that is more, and half of what
//     recordings leave free. They are counted apart, so a read is never the reason why
//     a recording finds no room, and a full server can still be read.
type Limit struct {
	bytes    int64
	recorded atomic.Int64 // recordings and their buffers
	buffers  atomic.Int64 // the part of recorded that buffers have grown by
	reading  atomic.Int64

	// The last look at the container.
	left     atomic.Int64
	kept     atomic.Int64 // recorded, then
	looking  sync.Mutex   // guards the rest
	looked   time.Time
	readLeft func() int64
}

// NewLimit returns a limit of so many bytes. 0 means [DefaultLimit].
func NewLimit(bytes int64) *Limit {
	return NewLimitIn(bytes, func() int64 { return memoryLeft(os.DirFS("/")) })
}

// NewLimitIn is NewLimit in a container that has so many bytes left.
func NewLimitIn(bytes int64, left func() int64) *Limit {
	if bytes <= 0 {
		bytes = DefaultLimit()
	}
	l := &Limit{bytes: bytes, readLeft: left}
	l.left.Store(2 * min(bytes, 1<<60)) // it reads no file until it is used
	return l
}

// Bytes returns the size of the limit.
func (l *Limit) Bytes() int64 { return l.bytes }

// Usage is the use of a limit, in bytes.
type Usage struct {
	Used  int64 `json:"used"` // of the limit
	Limit int64 `json:"limit"`
	// Reading is what reads hold, and Beyond how much of that lies past the limit.
	Reading int64 `json:"reading"`
	Beyond  int64 `json:"beyond,omitempty"`
}

// Usage returns what is held now.
func (l *Limit) Usage() Usage {
	reading := l.reading.Load()
	all := l.recorded.Load() + reading
	beyond := max(all-l.bytes, 0)
	return Usage{Used: all - beyond, Limit: l.bytes, Reading: reading, Beyond: beyond}
}

// recordingRoom stops growth when the container fills, but takes nothing away: that is when
// recordings are needed most. New data then replaces old.
func (l *Limit) recordingRoom() int64 {
	room := l.lastRoom()
	return max(room-room/8, min(l.kept.Load(), l.bytes-l.bytes/8))
}

// Free returns how much more recordings may take. It is negative once buffers have
// grown into the last eighth.
func (l *Limit) Free() int64 { return l.recordingRoom() - l.recorded.Load() }

// Take charges bytes to a recording, and reports whether they fit.
func (l *Limit) Take(bytes int64) bool { return addUpTo(&l.recorded, bytes, l.recordingRoom()) }

// Release gives back what Take took.
func (l *Limit) Release(bytes int64) { l.recorded.Add(-bytes) }

// GrowBuffer charges bytes to a buffer, and reports whether they fit.
func (l *Limit) GrowBuffer(bytes int64) bool {
	room := l.lastRoom()
	if !addUpTo(&l.buffers, bytes, room/2) {
		return false
	}
	if !addUpTo(&l.recorded, bytes, l.recordingRoom()+room/8) {
		l.buffers.Add(-bytes)
		return false
	}
	return true
}

// ReleaseBuffer gives back what GrowBuffer took.
func (l *Limit) ReleaseBuffer(bytes int64) {
	l.buffers.Add(-bytes)
	l.Release(bytes)
}

// ReadRoom returns how much all reads together may hold at present.
func (l *Limit) ReadRoom() int64 {
	free := l.Free()
	return max(l.lastRoom()/8+min(free, 0), l.leastReadRoom()) + max(free, 0)/2
}

func (l *Limit) leastReadRoom() int64 { return min(leastReadRoom, l.containerShare()) }

// Reads returns the budget of work that answers a question: an analysis or an export. Its
// Reserve may wait for a collection, and what it is given back counts as [Garbage].
func (l *Limit) Reads() Budget { return readBudget{limit: l} }

// Caches returns the budget of what only makes work faster or smoother. It refuses once
// half of the room for reads is taken, which leaves the rest to work that needs it.
func (l *Limit) Caches() Budget { return readBudget{limit: l, isCache: true} }

type readBudget struct {
	limit   *Limit
	isCache bool
}

func (b readBudget) Reserve(bytes int64) bool {
	if b.isCache { // writers charge these too, and must not wait
		return addUpTo(&b.limit.reading, bytes, b.limit.ReadRoom()/2)
	}
	b.limit.Room()
	return bytes <= b.limit.ReadRoom()-b.limit.reading.Load() && b.limit.garbageLetsRead(bytes) &&
		addUpTo(&b.limit.reading, bytes, b.limit.ReadRoom())
}

func (b readBudget) Release(bytes int64) {
	if b.limit.reading.Add(-bytes); !b.isCache {
		leaveTables(bytes)
	}
}

func (b readBudget) Limit() *Limit { return b.limit }

func addUpTo(counter *atomic.Int64, n, most int64) bool {
	for {
		old := counter.Load()
		if n > most-old {
			return false
		}
		if counter.CompareAndSwap(old, old+n) {
			return true
		}
	}
}
