package diagotel

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/redact"
)

// span wraps each span that begins while someone listens, even one that is no request
// or call: instrumentation asks a span for the provider with which to start its children.
type span struct {
	trace.Span
	tracer *tracer
	work   *eventpipe.Span // nil unless it is a request or a call
	outer  *span           // the span whose call this one is part of, if any
	sql    *sqlSpan        // nil unless it is a step of database/sql's
	// enclosing is set for a server's span inside a request that something else records.
	enclosing context.Context

	seenInside atomic.Bool // a second otelsql, further in, saw its call too

	mu       sync.Mutex // guards the rest
	about    about
	err      error // the first that was recorded, without its text
	declined bool  // the error is driver.ErrSkip
	failed   bool
	ended    bool
}

func (s *span) TracerProvider() trace.TracerProvider { return s.tracer.provider }

// IsRecording is true also for a span that is not sampled. Otherwise instrumentation
// would skip its attributes, and often its children.
func (s *span) IsRecording() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.ended
}

func (s *span) SetName(name string) {
	s.Span.SetName(name)
	s.learn(func(a *about) { a.name = name })
}

func (s *span) SetAttributes(attrs ...attribute.KeyValue) {
	s.Span.SetAttributes(attrs...)
	s.learn(func(a *about) { a.add(attrs) })
}

// learn renames the work at once, since it may be listed while it is in flight.
func (s *span) learn(change func(*about)) {
	if s.work == nil && s.enclosing == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.about
	if change(&s.about); s.about == before {
		return
	}
	if s.work != nil {
		s.work.Amend(s.about.work(""))
	} else if route := s.about.serverRoute(); route != "" && !strings.HasSuffix(route, "/") {
		// The router saw a copy of the request, so middleware further out cannot learn its
		// route. One that covers a whole subtree must not replace a route that the host set.
		eventpipe.AmendRequest(s.enclosing, eventpipe.Work{Name: route})
	}
}

func (s *span) RecordError(err error, opts ...trace.EventOption) {
	s.Span.RecordError(err, opts...)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && (s.work != nil || s.outer != nil || s.sql != nil) {
		s.err, s.declined = redact.Error(err), s.sql != nil && errors.Is(err, driver.ErrSkip)
	}
}

// SetStatus drops the description, which is usually an error's text.
func (s *span) SetStatus(code codes.Code, description string) {
	s.Span.SetStatus(code, description)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = code == codes.Error && !s.about.isAnswer(description) || s.failed && code == codes.Unset
}

func (s *span) End(opts ...trace.SpanEndOption) {
	// The SDK's End records a panic that is under way, by recovering it and raising it
	// again. Only a deferred function can recover, so this one does the same, and defers it.
	defer s.Span.End(opts...)
	s.endWork()
	if s.Span.IsRecording() {
		if value := recover(); value != nil {
			panic(value)
		}
	}
}

func (s *span) endWork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	s.ended = true
	failure := s.failure()
	if s.sql != nil {
		s.tracer.sql.end(s, failure)
		return
	}
	if s.about.status != 0 {
		setStatus := func(f *fields) { f.HTTPStatus = s.about.status }
		calls.Update(s.work, setStatus)
		requests.Update(s.work, setStatus)
	}
	s.work.Fail(failure)
	s.work.End()
	if failure != nil && s.outer != nil {
		s.outer.endIfCopying(failure)
	}
}

// failure returns why the span's work failed, or nil.
func (s *span) failure() error {
	switch status := s.about.status; {
	case !s.failed:
		return nil
	case s.err != nil:
		return s.err
	case status == 0:
		return errors.New("its span ended in an error")
	case status < http.StatusInternalServerError:
		return nil // an answer, as it is for diag.Transport and diag.Middleware
	}
	return fmt.Errorf("status %d", s.about.status)
}

// endIfCopying is for otelpgx, which never ends the span of a copy if the preparation inside it fails.
func (s *span) endIfCopying(failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if strings.HasPrefix(s.about.name, "copy_from ") {
		s.work.Fail(failure)
		s.work.End()
	}
}
