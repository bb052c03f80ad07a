package session

import (
	"sync/atomic"

	"github.com/diagpipe/diagpipe/internal/memory/offheap"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/packed"
)

const (
	usualSegment = 64 << 10
	leastSegment = 4 << 10
	// minSegments is what a running log keeps under any pressure: the one being
	// filled, and the one that a reader may still be on.
	minSegments = 2
)

// log is a session's collected records, oldest first. It implements [pipe.Sink].
//
// One collector at a time appends to the tail, and publishes by storing the
// segment's length. Eviction takes whole segments from the head. Cursors take no
// lock: they hold a segment only while they copy from it, and one that comes
// back to find it gone starts again from the head.
type log struct {
	store       *Store
	budget      *budget
	retain      int64
	segmentSize int

	// The collector's.
	tail *segment
	last int64 // the time of the newest record

	// Changed under store.mu.
	head     atomic.Pointer[segment]
	segments int
	bytes    atomic.Int64
	charged  int64 // to the budget: bytes, or while running the minimum if that is more
	minimum  int64
	// While there are holds, segments that are due for eviction stay. overdue is their
	// size, which is charged to the room for reads and not to the recording.
	holds   int
	overdue int64

	offered, dropped atomic.Uint64
	evicted          atomic.Uint64
	bufferBytes      atomic.Int64 // what the session's buffer has grown by
	// changed, if set, is closed at the next commit. Cursors that wait set it.
	changed atomic.Pointer[chan struct{}]
}

// segment is a run of whole records.
type segment struct {
	// What came before it in the log.
	offeredBefore, droppedBefore uint64
	timeBefore                   int64

	block offheap.Block
	used  atomic.Int64
	// next is set once used is final, and cleared by eviction, so that a stalled
	// cursor cannot keep a chain of dead segments alive.
	next atomic.Pointer[segment]
	// refs is one for the log and one for each cursor that is copying. The block
	// is freed, or reused, by whoever takes it to zero.
	refs    atomic.Int32
	evicted atomic.Bool
}

func (s *segment) acquire() bool {
	for {
		refs := s.refs.Load()
		if refs == 0 {
			return false
		}
		if s.refs.CompareAndSwap(refs, refs+1) {
			return true
		}
	}
}

func (s *segment) release() {
	if s.refs.Add(-1) == 0 {
		s.block.Free()
	}
}

// open gives the log its first segment, or reports that the store has no room.
func (l *log) open(budget *budget, retain, now int64) bool {
	l.store, l.budget, l.retain, l.last = budget.store, budget, retain, now
	// A small log has small segments, so that eviction takes a fraction of it. A
	// huge one has large ones, since the kernel bounds a process's mappings.
	l.segmentSize = int(max(min(retain/4, usualSegment), retain/2048) / leastSegment * leastSegment)
	l.segmentSize = max(l.segmentSize, leastSegment)
	l.minimum = minSegments * int64(max(l.segmentSize, usualSegment))
	if !budget.Reserve(l.minimum + pipe.MinBuffer) {
		return false
	}
	l.charged = l.minimum
	l.link(offheap.Alloc(l.segmentSize))
	return true
}

// Grow implements [pipe.Sink].
func (l *log) Grow(bytes int64) bool {
	if !l.store.limit.GrowBuffer(bytes) {
		return false
	}
	l.bufferBytes.Add(bytes)
	return true
}

// Space implements [pipe.Sink].
func (l *log) Space(need int, wait bool) []byte {
	if free := l.tail.block.Bytes[l.tail.used.Load():]; len(free) >= need {
		return free
	}
	size := l.segmentSize
	if need > size {
		size = packed.MaxSize
	}
	if !l.extend(size, wait) {
		return nil
	}
	return l.tail.block.Bytes
}

// extend adds a segment. In a full log that reuses the oldest one's memory.
func (l *log) extend(size int, wait bool) bool {
	st := l.store
	var reserved int64
	switch total := l.bytes.Load() + int64(size); {
	case total > l.retain || total <= l.minimum:
	case l.budget.reserveFree(int64(size)):
		reserved = int64(size)
	case st.isNextToShrink(l):
	case !wait:
		return false // making room is the collector's work, not a writer's
	case l.budget.Reserve(int64(size)):
		reserved = int64(size)
	}
	if wait {
		st.mu.Lock()
	} else if !st.mu.TryLock() {
		l.budget.Release(reserved)
		return false
	}
	defer st.mu.Unlock()

	l.charged += reserved
	allowed := min(l.charged, l.retain)
	var block offheap.Block
	for l.segments >= minSegments && l.bytes.Load()-l.overdue+int64(size) > allowed {
		if l.postponeEviction() {
			continue
		}
		old := l.unlink()
		if block.Bytes == nil && len(old.block.Bytes) == size && old.refs.CompareAndSwap(1, 0) {
			block = old.block
		} else {
			old.release()
		}
	}
	if block.Bytes == nil {
		block = offheap.Alloc(size)
	}
	l.link(block)
	l.updateCharge()
	return true
}

func (l *log) link(block offheap.Block) {
	s := &segment{offeredBefore: l.offered.Load(), droppedBefore: l.dropped.Load(), timeBefore: l.last, block: block}
	s.refs.Store(1)
	if l.tail == nil {
		l.head.Store(s)
	} else {
		l.tail.next.Store(s)
	}
	l.tail = s
	l.segments++
	l.bytes.Add(int64(len(block.Bytes)))
}

// unlink takes off the oldest segment, which is not the tail. The caller releases it.
func (l *log) unlink() *segment {
	old := l.head.Load()
	head := old.next.Load()
	l.head.Store(head)
	l.evicted.Store(head.offeredBefore - head.droppedBefore)
	old.evicted.Store(true)
	old.next.Store(nil)
	l.segments--
	l.bytes.Add(-int64(len(old.block.Bytes)))
	return old
}

// postponeEviction moves a segment's worth of a held log to the room for reads, and
// reports whether it could. The caller holds store.mu.
func (l *log) postponeEviction() bool {
	size := int64(l.segmentSize)
	if l.holds == 0 || l.overdue+size > min(l.retain, l.bytes.Load()) || !l.store.limit.Caches().Reserve(size) {
		return false
	}
	l.overdue += size
	return true
}

// evictOverdue carries out the evictions that were postponed. The caller holds store.mu.
func (l *log) evictOverdue() {
	for l.segments > minSegments && l.bytes.Load() > l.charged {
		l.unlink().release()
	}
	l.store.limit.Caches().Release(l.overdue)
	l.overdue = 0
	l.updateCharge()
}

// shrink gives one segment's room to others. The caller holds store.mu.
func (l *log) shrink() {
	if !l.postponeEviction() {
		l.unlink().release()
	}
	l.updateCharge()
}

// isSealed reports whether the log is final. The caller holds store.mu.
func (l *log) isSealed() bool { return l.minimum == 0 }

// spare returns the most that evicting can give to others. The caller holds store.mu.
func (l *log) spare() int64 {
	if l.segments <= minSegments {
		return 0
	}
	return max(l.bytes.Load()-l.overdue-l.minimum, 0)
}

// updateCharge makes the charge match what the log holds.
func (l *log) updateCharge() {
	charge := max(l.bytes.Load()-l.overdue, l.minimum)
	l.budget.Release(l.charged - charge)
	l.charged = charge
}

// Commit implements [pipe.Sink].
func (l *log) Commit(b pipe.Batch) {
	l.tail.used.Add(int64(b.Bytes))
	l.last = b.Last
	l.offered.Add(b.Events + b.Dropped)
	l.dropped.Add(b.Dropped)
	if l.changed.Load() != nil {
		close(*l.changed.Swap(nil))
	}
}

// nextChange returns a channel that the next commit closes.
func (l *log) nextChange() <-chan struct{} {
	for {
		if c := l.changed.Load(); c != nil {
			return *c
		}
		c := make(chan struct{})
		if l.changed.CompareAndSwap(nil, &c) {
			return c
		}
	}
}

// seal gives back what only a running session needs.
func (l *log) seal() {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.store.limit.ReleaseBuffer(l.bufferBytes.Swap(0))
	l.budget.Release(pipe.MinBuffer)
	l.minimum = 0
	l.updateCharge()
}

// clear evicts everything from a sealed log, and returns the segments to release.
// An empty one stays, from which cursors learn what they missed. The caller holds store.mu.
func (l *log) clear() (segments []*segment) {
	l.link(offheap.Block{})
	for l.segments > 1 {
		segments = append(segments, l.unlink())
	}
	l.evictOverdue()
	return segments
}
