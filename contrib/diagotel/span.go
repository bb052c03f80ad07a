package diagotel

import (
	"context"
	"errors"
	"strings"
	"sync"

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
	provider *tracerProvider
	work     *eventpipe.Span // nil unless it is a request or a call
	// enclosing is set for a server's span inside a request that something else records.
	enclosing context.Context

	mu     sync.Mutex // guards the rest
	about  about
	err    error // the first that was recorded, without its text
	failed bool
	ended  bool
}

func (s *span) TracerProvider() trace.TracerProvider { return s.provider }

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
	if s.work != nil && s.err == nil {
		s.err = redact.Error(err)
	}
}

// SetStatus drops the description, which is usually an error's text.
func (s *span) SetStatus(code codes.Code, description string) {
	s.Span.SetStatus(code, description)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = code == codes.Error || s.failed && code == codes.Unset
}

func (s *span) End(opts ...trace.SpanEndOption) {
	// The SDK's End records a panic that is under way, by recovering it and raising it
	// again. Only a deferred function can recover, so this one does the same, and defers it.
	defer s.Span.End(opts...)
	s.mu.Lock()
	s.ended = true
	if s.failed {
		s.work.Fail(s.err)
		s.work.Fail(errors.New(s.about.failure()))
	}
	s.mu.Unlock()
	s.work.End()
	if s.Span.IsRecording() {
		if value := recover(); value != nil {
			panic(value)
		}
	}
}
