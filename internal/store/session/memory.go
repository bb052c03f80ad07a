package session

import (
	"cmp"
	"slices"

	"github.com/diagpipe/diagpipe/internal/memory"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// Limit returns the store's memory limit, from which reads take their budgets.
func (st *Store) Limit() *memory.Limit { return st.limit }

// Memory returns the use of the limit.
func (st *Store) Memory() memory.Usage { return st.limit.Usage() }

// Release gives back what Reserve took.
func (st *Store) Release(bytes int64) { st.limit.Release(bytes) }

// Reserve charges bytes to a recording, and reports whether they fit. It is not for reads:
// to make room it discards the oldest stopped recordings, and then the oldest events of the
// largest log. A reservation that would not fit even then costs nothing.
func (st *Store) Reserve(bytes int64) bool {
	for !st.limit.Take(bytes) {
		st.mu.Lock()
		victim, progress := st.makeRoom(bytes)
		st.mu.Unlock()
		if victim != nil {
			victim.discard(nil)
		} else if !progress {
			return false
		}
	}
	return true
}

// reserveFromRunning is Reserve that evicts only from the logs of running sessions.
func (st *Store) reserveFromRunning(bytes int64) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	var running []*Session
	var spare int64
	for _, s := range st.sessions {
		if !s.log.isSealed() {
			running, spare = append(running, s), spare+s.spare()
		}
	}
	if bytes > st.limit.Free()+spare {
		return false
	}
	for !st.limit.Take(bytes) {
		largest := largestLog(running)
		if largest == nil {
			return false
		}
		largest.shrink()
	}
	return true
}

// makeRoom takes one step towards room for bytes. It returns a stopped recording to
// discard, or else reports whether to try again. The caller holds mu.
func (st *Store) makeRoom(bytes int64) (victim *Session, again bool) {
	short := bytes - st.limit.Free()
	if short <= 0 {
		return nil, true
	}
	var oldest *Session
	for _, s := range st.stopped {
		if s.isHeld() {
			continue
		}
		oldest = cmp.Or(oldest, s)
		// One that is being read competes as a log, or a busy session at the
		// limit would take every profile away between its end and its download.
		s.mu.Lock()
		if victim == nil && s.cursors == 0 {
			victim = s
		}
		s.mu.Unlock()
	}
	switch largest := largestLog(st.sessions); {
	case short > st.evictable():
		return nil, false
	case victim != nil:
	case largest != nil:
		largest.shrink()
		return nil, true
	case oldest == nil:
		return nil, false
	default:
		victim = oldest // nothing else was spare
	}
	// From here on nobody can hold it.
	st.unlist(victim, fault.Gone.Errorf("session %s was discarded to stay under the server's memory limit of %s; download recordings sooner, or raise DIAG_MEMORY_LIMIT",
		victim.id, parse.FormatSize(st.limit.Bytes())))
	return victim, false
}

// Obtainable returns the most that Reserve would grant now.
func (st *Store) Obtainable() int64 {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.limit.Free() + st.evictable()
}

// evictable returns what evicting all that may be evicted would free. The caller holds mu.
func (st *Store) evictable() (bytes int64) {
	for _, s := range st.sessions {
		bytes += s.spare()
	}
	for _, s := range st.stopped {
		if !s.isHeld() {
			bytes += s.log.charged - s.log.spare() + s.account.Held()
		}
	}
	return bytes
}

// spare returns the most that the session's log can give to others. The caller holds store.mu.
func (s *Session) spare() int64 {
	if s.log.isSealed() && s.isHeld() {
		return 0
	}
	return s.log.spare()
}

// largestLog returns the largest log that can spare a segment, or nil. The caller holds store.mu.
func largestLog(sessions []*Session) (largest *log) {
	for _, s := range sessions {
		if l := &s.log; s.spare() > 0 && (largest == nil || l.charged > largest.charged) {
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
	if slices.ContainsFunc(st.stopped, func(s *Session) bool { return !s.isHeld() }) {
		return false
	}
	largest := largestLog(st.sessions)
	return largest == nil || l.charged >= largest.charged/16*15
}
