package session

import (
	"context"
	"sync"

	"github.com/diagpipe/diagpipe/internal/parse"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Source returns the session as an [event.Source]. To read it more than once, [Session.Hold] it.
func (s *Session) Source() event.Source { return source{s} }

// Info describes the whole session. Its End is 0 while it runs.
func (s *Session) Info() event.Info {
	info := event.Info{
		Process: s.store.Process(), Name: s.config.Name, Providers: parse.FormatProviders(s.config.Filters),
		Start: s.started + s.epoch, Taken: s.pipe.Taken(), Notes: s.currentNotes(),
	}
	if s.isDone() {
		info.End = s.ended + s.epoch
	}
	return info
}

// AttachedBytes returns what the session's providers keep apart from its events.
func (s *Session) AttachedBytes() int64 { return s.account.Held() }

type source struct{ session *Session }

func (s source) Read(ctx context.Context, o event.ReadOptions) (event.Reader, func(), error) {
	cursor := s.session.Read(ctx, o)
	return cursor, cursor.Close, nil
}

// Hold keeps the session's events until release is called, so that every pass of an
// analysis finds those that the first did. It fails if the recording is gone already.
//
// A stopped session stays whole: it is not evicted and does not expire, and deleting it
// frees it only at the release. A running one keeps what it would have evicted, in the
// room for reads. Only if that runs out are events evicted, and reported as lost.
func (s *Session) Hold() (release func(), err error) {
	st := s.store
	s.countCursor(+1)
	st.mu.Lock()
	if err = s.gone; err == nil {
		s.log.holds++
	}
	st.mu.Unlock()
	if err != nil {
		s.countCursor(-1)
		return nil, err
	}
	return sync.OnceFunc(func() {
		st.mu.Lock()
		if s.log.holds--; s.log.holds == 0 {
			s.log.evictOverdue()
		}
		st.mu.Unlock()
		s.countCursor(-1)
	}), nil
}

// isHeld reports whether a stopped session must stay whole. The caller holds store.mu.
func (s *Session) isHeld() bool { return s.log.holds > 0 || s.config.ForRequest && s.gone == nil }
