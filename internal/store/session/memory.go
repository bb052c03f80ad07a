package session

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
func (b *budget) take(bytes int64) bool { return addUpTo(&b.used, bytes, b.ceiling()) }

// ceiling is the limit less the headroom.
func (b *budget) ceiling() int64 { return b.limit - min(b.limit/8, b.limit/2-b.buffers.Load()) }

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

// ReserveFree is Reserve for a cache: it takes only what is free, and evicts nothing.
func (st *Store) ReserveFree(bytes int64) bool { return st.take(bytes) }

// Reserve charges bytes to the limit, and reports whether they fit. To make room
// it discards the oldest stopped recordings, and then the oldest events of the
// largest log. A reservation that would not fit even then costs nothing.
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

// makeRoom takes one step towards room for bytes. It returns a stopped recording to
// discard, or else reports whether to try again. The caller holds mu.
func (st *Store) makeRoom(bytes int64) (victim *Session, again bool) {
	short := st.used.Load() + bytes - st.ceiling()
	if short <= 0 {
		return nil, true
	}
	var spare int64
	for _, s := range st.sessions {
		spare += s.log.spare()
	}
	for _, s := range st.stopped {
		s.mu.Lock()
		spare += s.log.charged - s.log.spare() + s.account.Held()
		// One that is being read competes as a log, or a busy session at the
		// limit would take every profile away between its end and its download.
		if victim == nil && s.cursors == 0 {
			victim = s
		}
		s.mu.Unlock()
	}
	switch largest := st.largestLog(); {
	case short > spare:
		return nil, false
	case victim != nil:
		return victim, false
	case largest != nil:
		largest.evict().release()
		return nil, true
	}
	return st.stopped[0], false // nothing else was spare
}

// largestLog returns the largest log that can spare a segment, or nil. The caller holds mu.
func (st *Store) largestLog() (largest *log) {
	for _, s := range st.sessions {
		if l := &s.log; l.spare() > 0 && (largest == nil || l.bytes.Load() > largest.bytes.Load()) {
			largest = l
		}
	}
	return largest
}

// isNextToShrink reports whether making room would take it from l, or from a log
// hardly larger. Then l may as well reuse its own oldest pages, which is several
// times faster than freeing some and faulting others in. It never waits.
func (st *Store) isNextToShrink(l *log) bool {
	if !st.mu.TryLock() {
		return false
	}
	defer st.mu.Unlock()
	if len(st.stopped) > 0 {
		return false
	}
	largest := st.largestLog()
	return largest == nil || l.bytes.Load() >= largest.bytes.Load()/16*15
}
