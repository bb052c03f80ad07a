package session

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/memory"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// Limits on stopped recordings.
const (
	// MaxStopped is how many a store keeps; the oldest makes way for one more.
	MaxStopped = 256
	// Expiry is how long one is kept.
	Expiry = time.Hour

	// maxGone is how many ids a store can still give the fate of.
	maxGone = 1024
)

// Options configures a Store.
type Options struct {
	MemoryLimit       int64 // 0 means [memory.DefaultLimit]
	NoRuntimeProfiler bool
	NoHeapWalk        bool
	UserPackages      []string // see [event.Process]
}

// Store is one server's sessions. It runs nothing while it has none.
type Store struct {
	options Options
	expiry  time.Duration
	limit   *memory.Limit
	work    sync.WaitGroup // sessions that have not stopped, and their goroutines
	joining sync.Mutex     // held by Join, outside every other lock

	// mu also guards the heads of the logs, which any session's growth may evict.
	// It is never held across anything that waits.
	mu       sync.Mutex
	closed   bool
	sessions []*Session // all that hold memory, in the order of their start
	stopped  []*Session // in the order of their stop
	gone     []departure
}

// departure says what became of a recording.
type departure struct {
	id  string
	err error
}

// NewStore returns an empty store.
func NewStore(options Options) *Store {
	return &Store{options: options, expiry: Expiry, limit: memory.NewLimit(options.MemoryLimit)}
}

var (
	lastID atomic.Uint64
	// idSuffix keeps an id from naming another session after a restart, or on
	// another replica behind the same address.
	idSuffix = rand.N(1 << 16)
)

func newID() string { return fmt.Sprintf("%d-%04x", lastID.Add(1), idSuffix) }

// Start starts a session. After an error nothing of it is left.
func (st *Store) Start(config Config) (*Session, error) {
	st.mu.Lock()
	closed := st.closed
	if !closed {
		st.work.Add(2) // this call, which may have to undo its work; and the session
	}
	st.mu.Unlock()
	if closed {
		return nil, errClosed
	}
	defer st.work.Done()

	s := newSession(st, config)
	s.lifecycle.Lock()
	if err := s.start(); err != nil {
		s.lifecycle.Unlock()
		st.work.Done()
		return nil, err
	}
	st.mu.Lock()
	st.sessions = append(st.sessions, s)
	closed = st.closed
	st.mu.Unlock()
	s.arm()
	s.lifecycle.Unlock()

	if closed {
		s.Stop(ReasonClosed)
		s.discard(errClosed)
		return nil, errClosed
	}
	return s, nil
}

var errClosed = fault.Unavailable.Errorf("this diagnostics server has been closed")

// Get returns the session of this id, or an error that says what became of it.
func (st *Store) Get(id string) (*Session, error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if i := slices.IndexFunc(st.sessions, func(s *Session) bool { return s.id == id && s.gone == nil }); i >= 0 {
		return st.sessions[i], nil
	}
	if i := slices.IndexFunc(st.gone, func(d departure) bool { return d.id == id }); i >= 0 {
		return nil, st.gone[i].err
	}
	return nil, fault.NotFound.Errorf("there is no session %s; GET /sessions lists them", parse.Quote(id))
}

// List returns the running and stopped sessions, oldest first.
func (st *Store) List() []*Session {
	st.mu.Lock()
	defer st.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(st.sessions), func(s *Session) bool { return s.gone != nil })
}

// Close stops and frees every session, and waits for their goroutines. Cursors
// that are still open come to their end.
func (st *Store) Close() {
	st.mu.Lock()
	st.closed = true
	sessions := slices.Clone(st.sessions)
	st.mu.Unlock()
	for _, s := range sessions {
		s.Stop(ReasonClosed)
	}
	for _, s := range sessions {
		s.discard(errClosed)
	}
	st.work.Wait()
}

// noteStopped adds s to the stopped recordings, and returns one that must make way.
func (st *Store) noteStopped(s *Session) (oldest *Session) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.stopped = append(st.stopped, s); len(st.stopped) > MaxStopped {
		// It leaves the list now, or a session stopping beside s would pick it too.
		if i := slices.IndexFunc(st.stopped, func(s *Session) bool { return !s.isHeld() }); i >= 0 {
			oldest = st.stopped[i]
			st.stopped = slices.Delete(st.stopped, i, i+1)
			st.unlist(oldest, fault.Gone.Errorf("session %s was discarded, since a server keeps %d stopped recordings at most; delete those you are done with", oldest.id, MaxStopped))
		}
	}
	return oldest
}

// unlist makes the session's id answer with why, unless it already has an answer.
// The caller holds mu.
func (st *Store) unlist(s *Session, why error) {
	if s.gone != nil {
		return
	}
	s.gone = why
	if len(st.gone) == maxGone {
		st.gone = slices.Delete(st.gone, 0, 1)
	}
	st.gone = append(st.gone, departure{s.id, why})
}
