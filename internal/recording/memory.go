package recording

import (
	"sync/atomic"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// budget counts a store's memory against its limit.
//
// Writers grow their buffers while pinned, where they can neither wait nor evict.
// So everything else stops short of the limit by some headroom, and buffers in
// turn take no more than half of it.
type budget struct {
	limit   int64
	used    atomic.Int64
	buffers atomic.Int64 // the part of used that buffers have grown by
}

// Memory is a store's use of memory, in bytes.
type Memory struct {
	Used  int64 `json:"used"`
	Limit int64 `json:"limit"`
}

// Memory returns what the store's sessions and reservations hold.
func (b *budget) Memory() Memory { return Memory{Used: b.used.Load(), Limit: b.limit} }

// Release gives back what Reserve took.
func (b *budget) Release(bytes int64) { b.used.Add(-bytes) }

// take charges bytes if they fit under the headroom.
func (b *budget) take(bytes int64) bool {
	headroom := min(b.limit/8, b.limit/2-b.buffers.Load())
	return addUpTo(&b.used, bytes, b.limit-headroom)
}

// growBuffer charges bytes to a buffer. Pinned writers call it.
func (b *budget) growBuffer(bytes int64) bool {
	if !addUpTo(&b.buffers, bytes, b.limit/2) {
		return false
	}
	if !addUpTo(&b.used, bytes, b.limit) {
		b.buffers.Add(-bytes)
		return false
	}
	return true
}

func (b *budget) releaseBuffer(bytes int64) {
	b.buffers.Add(-bytes)
	b.Release(bytes)
}

func addUpTo(counter *atomic.Int64, n, most int64) bool {
	for {
		old := counter.Load()
		if old+n > most {
			return false
		}
		if counter.CompareAndSwap(old, old+n) {
			return true
		}
	}
}

// Reserve charges bytes to the limit, and reports whether they fit. To make room
// it discards the oldest stopped recordings, and then the oldest events of the
// largest log.
func (st *Store) Reserve(bytes int64) bool {
	for !st.take(bytes) {
		st.mu.Lock()
		victim, progress := st.makeRoom(bytes)
		st.mu.Unlock()
		if victim != nil {
			victim.discard(fault.Gone.Errorf("session %s was discarded to stay under the server's memory limit of %s; download recordings sooner, or raise DIAG_MEMORY_LIMIT",
				victim.id, parse.FormatSize(st.limit)))
		} else if !progress {
			return false
		}
	}
	return true
}

// makeRoom returns a stopped recording to discard, or evicts a segment and reports
// true. It does neither if bytes could never fit. The caller holds mu.
func (st *Store) makeRoom(bytes int64) (victim *Session, evicted bool) {
	if bytes > st.limit-st.limit/8 {
		return nil, false
	}
	if len(st.stopped) > 0 {
		return st.stopped[0], false
	}
	var largest *log
	for _, s := range st.sessions {
		if l := &s.log; l.segments > minSegments && (largest == nil || l.bytes.Load() > largest.bytes.Load()) {
			largest = l
		}
	}
	if largest == nil {
		return nil, false
	}
	largest.evict().release()
	return nil, true
}
