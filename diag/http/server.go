package diaghttp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/diagpipe/diagpipe/diag/sampler"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	_ "github.com/diagpipe/diagpipe/internal/provider" // declares the built-in providers
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/store/blackbox"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/fileset"
	"github.com/diagpipe/diagpipe/internal/store/session"
	"github.com/diagpipe/diagpipe/internal/store/trigger"
)

// Server serves the routes of one diag.Server. But for its triggers and start-up
// trace, all that it does runs on the host's request goroutines.
type Server struct {
	config  config.Server
	guard   guard
	store   *session.Store
	routes  []route
	router  *chi.Mux
	timing  timing
	created time.Time
	exports chan struct{} // holds one value for each export under way

	captures *capture.Store
	triggers *trigger.Set
	output   *capture.Output // the start-up trace, if any
	files    *fileset.Set    // what a viewer shows; nil in a host

	box      *blackbox.Box
	handover *handover

	closing  sync.Once
	closeErr error

	mu      sync.Mutex // never held while calling out, but for hosts.go
	closed  bool
	calls   map[*call]struct{} // the admitted requests that have not returned
	streams int                // how many of those are long responses
}

// New returns a server. It starts nothing but the triggers and the start-up trace in cfg.
func New(cfg config.Server) (*Server, error) {
	s := &Server{
		config:  cfg,
		guard:   newGuard(&cfg),
		store:   session.NewStore(session.Options{MemoryLimit: cfg.MemoryLimit, NoRuntimeProfiler: cfg.NoRuntimeProfiler, NoHeapWalk: cfg.NoHeapWalk, UserPackages: cfg.UserPackages}),
		routes:  allRoutes(),
		timing:  defaultTiming(),
		created: time.Now(),
		exports: make(chan struct{}, maxExports),
		calls:   map[*call]struct{}{},
	}
	s.router = newRouter(s.routes)
	s.captures = newCaptures(&cfg, s.store)
	s.triggers = trigger.NewSet(s.store, s.captures)
	if cfg.Shut == nil {
		if err := s.startConfigured(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.answer(w, r, &s.guard, s.config.Prefix)
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request, g *guard, prefix string) {
	activity.Exclude(r.Context())
	c := newCall(s, w, r, g, prefix)
	defer c.finish()

	var err error
	if fault.Contain("a request's handler", func() { err = s.serve(c) }) != nil {
		// The panic may be the authorizer's, so the caller may be anybody.
		err = fault.Internal.Errorf("this request caused a panic, which was contained; GET /info has its stack under panics")
	}
	if err != nil {
		_ = fault.Contain("reporting an error", func() { c.fail(err) })
	}
}

func (s *Server) serve(c *call) error {
	if err := c.guard.admit(c.r, isPage(c.path)); err != nil {
		return err
	}
	if s.config.Shut != nil {
		return statusErrorf(http.StatusServiceUnavailable, "this server is shut: %w", s.config.Shut)
	}
	if err := s.enter(c); err != nil {
		return err
	}
	return s.dispatch(c)
}

func errGoingAway() error {
	return statusErrorf(http.StatusServiceUnavailable, "this server has been closed, or its host is shutting down; try again once the process has restarted")
}

// enter lists c among the calls that Close and the host's Shutdown must end.
func (s *Server) enter(c *call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errGoingAway()
	}
	s.calls[c] = struct{}{}
	if c.host != nil {
		watchHost(c.host, s)
	}
	return nil
}

func (s *Server) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

func (s *Server) leave(c *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.calls, c)
	if c.long {
		s.streams--
	}
}

// endCallsFrom ends the requests that came through one http.Server. Sessions
// that outlive requests go on, since another listener may still serve them.
func (s *Server) endCallsFrom(host *http.Server) {
	s.mu.Lock()
	calls := slices.DeleteFunc(slices.Collect(maps.Keys(s.calls)), func(c *call) bool { return c.host != host })
	s.mu.Unlock()
	for _, c := range calls {
		c.windDown(reasonShutdown)
	}
	s.drain(calls)
}

// drain gives calls a moment to finish their responses, then interrupts them.
func (s *Server) drain(calls []*call) {
	if waitForAll(calls, s.timing.grace) {
		return
	}
	for _, c := range calls {
		c.interrupt()
	}
}

func waitForAll(calls []*call, limit time.Duration) bool {
	if len(calls) == 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	for _, c := range calls {
		select {
		case <-c.done:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// Close stops the sessions, lets their streams say so, waits for every request and
// frees the recordings. It is safe twice.
func (s *Server) Close() error {
	s.closing.Do(func() {
		if err := fault.Contain("closing the server", s.close); err != nil {
			s.closeErr = err
		}
	})
	return s.closeErr
}

func (s *Server) close() {
	s.mu.Lock()
	s.closed = true
	calls := slices.Collect(maps.Keys(s.calls))
	s.mu.Unlock()

	unwatchHosts(s)
	boxErr := s.box.Close()
	for _, sess := range s.store.List() {
		sess.Stop(session.ReasonClosed)
	}
	s.drain(calls)
	// Only a writer that hides its connection's deadlines can keep a call blocked now.
	if limit := s.timing.leave; !waitForAll(calls, limit) {
		s.closeErr = fmt.Errorf("diag: a response was still blocked %s after Close; give the middleware's ResponseWriter an Unwrap method", limit)
	}
	s.closeErr = errors.Join(s.closeErr, boxErr, s.finishSaving())
	s.captures.Close()
	if s.files != nil {
		s.files.Close()
	}
	s.store.Close()
	sampler.EndThread(pipe.Key{})
}
