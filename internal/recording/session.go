package recording

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/poll"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Defaults for a Config.
const (
	DefaultBuffer = 8 << 20
	DefaultRetain = 32 << 20
)

// Why a session ended, as its End record and its status say.
const (
	ReasonStopped  = "stopped"
	ReasonDuration = "duration"
	ReasonStopOn   = "stopOn"
	ReasonIdle     = "idle"
	ReasonDeleted  = "deleted"
	ReasonClosed   = "closed"
	ReasonFailed   = "failed"
)

const (
	// collectEvery is the longest that an event waits in a buffer.
	collectEvery = 10 * time.Millisecond
	// deleteGrace is how long a deleted recording stays for the cursors that are on it.
	deleteGrace = time.Second
)

// Config describes a session.
type Config struct {
	Name    string
	Kind    string // what started it; "" means "session"
	Filters []pipe.Filter

	Duration time.Duration // 0 means no end
	Idle     time.Duration // deletes it after so long with no cursor; 0 means never
	// StopOn, if set, sees each event on one goroutine, and ends the session by
	// returning true. Events written before the stop takes hold are kept too.
	StopOn func(*event.Record) bool

	Buffer, Retain int64 // bytes; 0 means the default
	// LongLived is as in [pipe.Policy]. A session with no duration is, by itself.
	LongLived bool
}

// Session is one recording, running or stopped.
type Session struct {
	// Fixed once it has started.
	store   *Store
	config  Config
	id      string
	epoch   int64 // Unix time at which rt.Now was 0
	started int64 // by rt.Now
	loop    *poll.Loop
	task    *poll.Task
	pipe    pipe.Session

	log      log
	unlisted bool // guarded by store.mu

	lifecycle sync.Mutex    // held while it starts or stops
	done      chan struct{} // closed once the log is final; then these are set:
	reason    string
	ended     int64 // by rt.Now

	mu          sync.Mutex
	notes       []note
	attachments []pipe.Attachment
	reserved    int64 // for attachments
	cursors     int
	deleted     bool
	discarded   bool
	// The duration, then the expiry or the grace after Delete.
	deadline, idle *time.Timer
}

func newSession(st *Store, config Config) *Session {
	s := &Session{store: st, done: make(chan struct{}), epoch: epoch(), started: rt.Now()}
	config.Kind = cmp.Or(config.Kind, "session")
	config.Buffer = s.fit("buffer", config.Buffer, DefaultBuffer, st.limit/2)
	config.Retain = s.fit("retain", config.Retain, DefaultRetain, st.limit)
	s.config = config
	return s
}

// fit returns a size that the memory limit can honour.
func (s *Session) fit(name string, asked, usual, most int64) int64 {
	if asked > most {
		s.setNote(name, fmt.Sprintf("%s is %s, not %s, to fit the server's memory limit.", name, parse.FormatSize(most), parse.FormatSize(asked)))
	}
	return min(cmp.Or(max(asked, 0), usual), most)
}

func (s *Session) start() (err error) {
	if !s.log.open(s.store, s.config.Retain, s.started) {
		return fault.Limit.Errorf("the server's memory limit of %s has no room for another session; stop one, or raise DIAG_MEMORY_LIMIT", parse.FormatSize(s.store.limit))
	}
	defer func() {
		if err != nil {
			s.log.seal()
			s.discard(nil)
		}
	}()
	if s.loop, err = poll.Acquire(pipe.Key{}); err != nil {
		return fault.Unavailable.Errorf("cannot start the loop that collects events: %w", err)
	}
	s.task = s.loop.NewTask(s.collect)
	s.pipe = eventpipe.Open(pipe.Config{
		Filters: s.config.Filters,
		Buffer:  s.config.Buffer,
		Policy: pipe.Policy{
			MemoryLimit:       s.store.limit,
			NoRuntimeProfiler: s.store.options.NoRuntimeProfiler,
			LongLived:         s.config.LongLived || s.config.Duration == 0 && s.config.Kind == "session",
		},
		Sink:  &s.log,
		Owner: owner{s},
		Wake:  s.task.Wake,
	})
	if err = s.pipe.Start(); err != nil {
		s.task.Remove()
		s.loop.Release()
		return err
	}
	s.id = newID()
	s.task.Wake() // under the race detector, no writer will
	return nil
}

// arm starts what will end the session.
func (s *Session) arm() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config.Duration > 0 {
		s.setDeadline(s.config.Duration, func() { s.Stop(ReasonDuration) })
	}
	if s.config.Idle > 0 {
		s.idle = afterFunc(s.config.Idle, s.deleteIfIdle)
	}
	if s.config.StopOn != nil {
		s.store.work.Go(s.watch)
	}
}

func afterFunc(d time.Duration, fn func()) *time.Timer {
	return time.AfterFunc(d, func() { _ = fault.Contain("a session's timer", fn) })
}

// setDeadline replaces the session's timer. The caller holds mu.
func (s *Session) setDeadline(d time.Duration, fn func()) {
	if s.deadline != nil {
		s.deadline.Stop()
	}
	s.deadline = afterFunc(d, fn)
}

// collect runs on the poll loop.
func (s *Session) collect() {
	switch s.pipe.Collect() {
	case pipe.Behind:
		s.task.Wake()
	case pipe.Flowing:
		s.task.After(collectEvery)
	case pipe.Idle:
	}
}

// watch stops the session at the first event that meets StopOn.
func (s *Session) watch() {
	reason := ReasonStopOn
	err := fault.Contain("stopOn", func() {
		c := s.newCursor(context.Background(), ReadOptions{Follow: true})
		for {
			r, err := c.Next()
			if errors.Is(err, event.ErrIdle) {
				continue
			}
			if err != nil || r.Schema.IsEvent() && s.config.StopOn(r) {
				return
			}
		}
	})
	if err != nil {
		s.setNote("stopOn", err.Error())
		reason = ReasonFailed
	}
	s.Stop(reason)
}

// ID returns the session's id, which no other session ever has.
func (s *Session) ID() string { return s.id }

// Done is closed when the session has stopped and its log is final.
func (s *Session) Done() <-chan struct{} { return s.done }

func (s *Session) isDone() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// Stop ends the session and frees its slot, but keeps its recording. It waits
// for no reader. Only the first call's reason counts.
func (s *Session) Stop(reason string) {
	s.lifecycle.Lock()
	defer s.lifecycle.Unlock()
	if s.isDone() {
		return
	}
	defer s.store.work.Done()
	if err := fault.Contain("stopping a session", s.pipe.Stop); err != nil {
		s.setNote("stop", "The last events may be missing: "+err.Error())
	}
	s.task.Remove()
	s.loop.Release()
	s.log.seal()
	s.reason, s.ended = reason, max(rt.Now(), s.log.last)

	s.mu.Lock()
	s.setDeadline(s.store.expiry, func() {
		s.discard(fault.Gone.Errorf("session %s expired %v after it stopped; download recordings sooner", s.id, s.store.expiry))
	})
	s.mu.Unlock()
	oldest := s.store.noteStopped(s)
	close(s.done)
	if oldest != nil {
		oldest.discard(fault.Gone.Errorf("session %s was discarded, since a server keeps %d stopped recordings at most; delete those you are done with", oldest.id, MaxStopped))
	}
}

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
	s.store.mu.Lock()
	s.store.unlist(s, why)
	s.store.mu.Unlock()

	s.mu.Lock()
	s.deleted = true
	wait := s.cursors > 0 && !s.discarded
	if wait {
		s.setDeadline(deleteGrace, func() { s.discard(why) })
	}
	s.mu.Unlock()
	if !wait {
		s.discard(why)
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
	st.mu.Unlock()
	for _, segment := range segments {
		segment.release()
	}

	s.mu.Lock()
	for _, timer := range []*time.Timer{s.deadline, s.idle} {
		if timer != nil {
			timer.Stop()
		}
	}
	attachments, reserved := s.attachments, s.reserved
	s.attachments, s.reserved, s.discarded = nil, 0, true
	s.mu.Unlock()
	for _, a := range attachments {
		_ = fault.Contain("freeing an attachment", a.Free)
	}
	st.Release(reserved)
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
	deleted := s.deleted
	s.mu.Unlock()
	if last && deleted {
		s.discard(nil)
	}
}
