package session

import (
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
)

// deleteGrace is how long a deleted recording stays for the cursors that are on it.
const deleteGrace = time.Second

// Delete stops the session and frees everything. Cursors that are open get a
// moment to reach the end; whatever they have not read by then is lost to them.
func (s *Session) Delete() {
	s.remove(ReasonDeleted, fault.NotFound.Errorf("session %s was deleted", s.id))
}

func (s *Session) deleteIfIdle() {
	s.mu.Lock()
	idle := s.cursors == 0
	s.mu.Unlock()
	if idle {
		s.remove(ReasonIdle, fault.Gone.Errorf("session %s was deleted after %v with no reader, as its idle parameter asked", s.id, s.config.Idle))
	}
}

func (s *Session) remove(reason string, why error) {
	s.Stop(reason)
	s.deleteSamplers()
	s.store.mu.Lock()
	s.store.unlist(s, why)
	s.store.mu.Unlock()

	s.mu.Lock()
	s.deleted = true
	wait := s.cursors > 0 && !s.discarded
	if wait {
		s.setDeadline(deleteGrace, s.discardUnlessHeld)
	}
	s.mu.Unlock()
	if !wait {
		s.discard(why)
	}
}

// discardUnlessHeld ends the grace of a deleted session. One that is held is left to its
// last reader.
func (s *Session) discardUnlessHeld() {
	s.store.mu.Lock()
	held := s.isHeld()
	s.store.mu.Unlock()
	if !held {
		s.discard(nil)
	}
}

// discard frees a stopped session's memory. Its id then answers with why, unless
// that is nil or it has an answer already.
func (s *Session) discard(why error) {
	st := s.store
	is := func(other *Session) bool { return other == s }
	st.mu.Lock()
	if why != nil {
		st.unlist(s, why)
	}
	st.sessions, st.stopped = slices.DeleteFunc(st.sessions, is), slices.DeleteFunc(st.stopped, is)
	segments := s.log.clear()

	// Still under the store's lock, so that Reserve sees no charge without an owner.
	s.mu.Lock()
	for _, timer := range []*time.Timer{s.deadline, s.idle, s.rest} {
		if timer != nil {
			timer.Stop()
		}
	}
	s.account.Close()
	attachments := s.attachments
	s.attachments, s.discarded = nil, true
	s.mu.Unlock()
	st.mu.Unlock()

	for _, segment := range segments {
		segment.release()
	}
	for _, a := range attachments {
		_ = fault.Contain("freeing an attachment", a.Free)
	}
}

// countCursor notes that a cursor was opened (+1) or closed (-1).
func (s *Session) countCursor(change int) {
	s.mu.Lock()
	s.cursors += change
	last := s.cursors == 0 && !s.discarded
	if s.idle != nil {
		if s.idle.Stop(); last {
			s.idle.Reset(s.config.Idle)
		}
	}
	if s.rest != nil {
		if s.rest.Stop(); last {
			s.rest.Reset(restAfter)
		}
	}
	deleted := s.deleted
	s.mu.Unlock()
	if s.config.shared && change > 0 {
		s.restIfUnread()
	}
	if last && deleted {
		s.discard(nil)
	}
}
