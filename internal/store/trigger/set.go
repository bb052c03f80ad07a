package trigger

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// maxRules bounds the list. Armed rules meet the session table's limit first.
const maxRules = 256

// Set is one server's rules. It is safe for concurrent use.
type Set struct {
	sessions *session.Store
	captures *capture.Store

	mu       sync.Mutex
	watchers []*watcher // oldest first
	made     int
	closed   bool
}

// NewSet returns a set with no rules. It starts nothing.
func NewSet(sessions *session.Store, captures *capture.Store) *Set {
	return &Set{sessions: sessions, captures: captures}
}

// Add arms a rule.
func (s *Set) Add(rule Rule) (Status, error) {
	if err := rule.check(); err != nil {
		return Status{}, err
	}
	sess, err := s.sessions.Start(session.Config{
		Kind: "trigger", Name: rule.Name, Filters: rule.Filters, Buffer: rule.Buffer, Retain: rule.Retain, LongLived: true,
	})
	if err != nil {
		return Status{}, err
	}
	w := newWatcher(rule, sess, s.captures)
	if err := s.list(w); err != nil {
		sess.Delete()
		return Status{}, err
	}
	go w.run()
	return w.snapshot(), nil
}

// AddStopped lists a rule that could not be armed, so that it is not silently missing.
func (s *Set) AddStopped(rule Rule, cause error) error {
	w := newWatcher(rule, nil, nil)
	w.stopped(fmt.Errorf("it could not be armed: %w", cause))
	close(w.done)
	return s.list(w)
}

func (s *Set) list(w *watcher) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return fault.Unavailable.Errorf("this server has been closed")
	case len(s.watchers) >= maxRules:
		return fault.Limit.Errorf("this server has %d triggers, which is the limit; delete those that are done", maxRules)
	}
	s.made++
	w.id = "t" + strconv.Itoa(s.made)
	s.watchers = append(s.watchers, w)
	return nil
}

func (s *Set) all() []*watcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.watchers)
}

// List returns every rule, oldest first.
func (s *Set) List() []Status {
	list := []Status{}
	for _, w := range s.all() {
		list = append(list, w.snapshot())
	}
	return list
}

func (s *Set) find(id string) (*watcher, error) {
	for _, w := range s.all() {
		if w.id == id {
			return w, nil
		}
	}
	return nil, fault.NotFound.Errorf("there is no trigger %s; GET /triggers lists them", parse.Quote(id))
}

// Get returns one rule.
func (s *Set) Get(id string) (Status, error) {
	w, err := s.find(id)
	if err != nil {
		return Status{}, err
	}
	return w.snapshot(), nil
}

// Delete removes a rule. If it has fired, it first saves its window so far.
func (s *Set) Delete(id string) error {
	w, err := s.find(id)
	if err != nil {
		return err
	}
	// The rule stays listed meanwhile, so that Close waits for it too.
	err = end([]*watcher{w}, "trigger deleted")
	s.mu.Lock()
	s.watchers = slices.DeleteFunc(s.watchers, func(other *watcher) bool { return other == w })
	s.mu.Unlock()
	if w.session != nil {
		w.session.Delete()
	}
	return err
}

// Close ends every rule. Those that have fired save their windows so far: a process
// that is shut down in an incident should not take the evidence with it.
func (s *Set) Close(reason string) error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	return end(s.all(), reason)
}

func end(watchers []*watcher, reason string) error {
	for _, w := range watchers {
		if w.session != nil {
			w.session.Stop(reason)
		}
	}
	for _, w := range watchers {
		select {
		case <-w.done:
		case <-time.After(capture.Patience):
			return fmt.Errorf("trigger %s was still saving a capture after %s; check the capture folder's disk", w.id, capture.Patience)
		}
	}
	return nil
}
