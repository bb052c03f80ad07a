package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/poll"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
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

// collectEvery is the longest that an event waits in a buffer, unless the Config says otherwise.
const collectEvery = 10 * time.Millisecond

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
	budget  budget
	account *memory.Account // of its providers and attachments

	sampling sampling

	log  log
	gone error // why the store no longer lists it; guarded by store.mu

	lifecycle sync.Mutex    // held while it starts or stops
	resting   bool          // a shared session has paused its costly providers
	done      chan struct{} // closed once the log is final; then these are set:
	reason    string
	ended     int64 // by rt.Now

	mu          sync.Mutex
	notes       []event.Note
	attachments []pipe.Attachment
	cursors     int
	deleted     bool
	discarded   bool
	// The duration, then the expiry or the grace after Delete.
	deadline *time.Timer
	// These run while it has no reader.
	idle, rest *time.Timer
}

func newSession(st *Store, config Config) *Session {
	s := &Session{store: st, done: make(chan struct{}), epoch: epoch(), started: rt.Now()}
	s.sampling.leases = newLeases()
	s.budget = budget{store: st, forRequest: config.ForRequest}
	s.account = memory.NewAccount(&s.budget, 0)
	config.Kind = cmp.Or(config.Kind, "session")
	s.notes = slices.Clone(config.Notes)
	if st.limit.Room() < st.limit.Bytes() {
		s.setNote("memory", "Less may be recorded and shown than usual: "+st.limit.Shortage()+".")
	}
	config.Buffer = s.fit("buffer", config.Buffer, min(DefaultBuffer, st.limit.Bytes()/8), st.limit.Bytes()/2)
	config.Retain = s.fit("retain", config.Retain, DefaultRetain, st.limit.Bytes())
	s.config = config
	return s
}

func (s *Session) start() (err error) {
	if !s.log.open(&s.budget, s.config.Retain, s.started) {
		return fault.Limit.Errorf("another session cannot start until one is stopped: %s", s.store.limit.Shortage())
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
			Limit:             s.store.limit,
			NoRuntimeProfiler: s.store.options.NoRuntimeProfiler,
			NoHeapWalk:        s.store.options.NoHeapWalk,
			Duration:          s.config.Duration,
			Epoch:             s.epoch,
			LongLived:         s.config.isLongLived(),
		},
		Sink:  &s.log,
		Owner: owner{s},
		Wake:  s.task.Wake,
	})
	if err = s.pipe.Start(); err != nil {
		s.leaveLoop()
		return err
	}
	s.id = newID()
	s.task.Wake() // under the race detector, no writer will
	return nil
}

// leaveLoop gives up the poll loop. Its last holder waits for its goroutine, which
// on a saturated host may not run for a second; only [Store.Close] waits for that.
func (s *Session) leaveLoop() {
	s.task.Remove()
	s.store.work.Go(func() { _ = fault.Contain("releasing the poll loop", s.loop.Release) })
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
	if s.config.shared {
		s.rest = afterFunc(restAfter, s.restIfUnread)
	}
	if s.config.StopOn != nil {
		s.store.work.Go(func() { _ = fault.Contain("stopOn", s.watch) })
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
	s.store.limit.Room() // writers go by the last look at the container
	switch s.pipe.Collect() {
	case pipe.Behind:
		s.task.Wake()
	case pipe.Flowing:
		s.task.After(cmp.Or(s.config.CollectEvery, collectEvery))
	case pipe.Idle:
	}
}

// watch stops the session at the first event that meets StopOn.
func (s *Session) watch() {
	reason := ReasonStopOn
	err := fault.Contain("stopOn", func() {
		c := s.newCursor(context.Background(), event.ReadOptions{Follow: true})
		defer c.Close()
		var unseen uint64
		for r, err := range event.Records(c) {
			if err != nil || r.Schema.IsEvent() && s.config.StopOn(r) {
				return
			}
			if count, _ := r.Lost(); count > 0 {
				unseen += count
				s.setNote("stopOn", fmt.Sprintf("%d events were lost before stopOn could look at them, so it may have missed a match.", unseen))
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

// Store returns the store that the session belongs to.
func (s *Session) Store() *Store { return s.store }

// Now returns the present by the session's clock, which its events are dated by. That is
// the wall clock as it stood when the session began: setting the wall clock does not move it.
func (s *Session) Now() time.Time { return s.wall(rt.Now()) }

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

// Rest pauses or resumes the costly providers, as [pipe.Session.Rest] does.
func (s *Session) Rest(resting bool) {
	s.lifecycle.Lock()
	defer s.lifecycle.Unlock()
	if !s.isDone() {
		s.pipe.Rest(resting)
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
	s.leaveLoop()
	s.log.seal()
	s.reason, s.ended = reason, max(rt.Now(), s.log.last)

	s.mu.Lock()
	s.setDeadline(s.store.expiry, func() {
		s.remove(reason, fault.Gone.Errorf("session %s expired %v after it stopped; download recordings sooner", s.id, s.store.expiry))
	})
	s.mu.Unlock()
	oldest := s.store.noteStopped(s)
	close(s.done)
	if oldest != nil {
		oldest.discard(nil)
	}
}
