package eventpipe

import (
	"context"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// Activity is a kind of work that takes time, described by the fields of T. It
// is safe for concurrent use.
type Activity[T any] struct {
	event *Event[T]
	name  string // Provider/Activity
}

// NewActivity declares an activity, usually in a package-level variable. Each
// run of it is one event, written at its end with its start and duration; so
// Options.Stack records the stack of the call to End.
func NewActivity[T any](p *Provider, name string, opts Options) *Activity[T] {
	e := declare[T](p, name, opts, pipe.Meaning{}, true)
	return &Activity[T]{e, e.info.Schema.Provider + "/" + name}
}

// Enabled reports whether any session wants this activity.
func (a *Activity[T]) Enabled() bool { return a.event.Enabled() }

// Start begins a run of the activity, as a child of the one in ctx. Events and
// logs written with the returned context carry its id, and so do CPU samples of
// the calling goroutine and of those it starts.
//
// v is recorded when the span ends, so what it refers to must not change until
// then. While no session wants the activity, Start returns ctx itself and a nil
// span, whose methods do nothing.
func (a *Activity[T]) Start(ctx context.Context, v T) (context.Context, *Span) {
	if a.event.mask.Load() == 0 || ctx == nil {
		return ctx, nil
	}
	run := &struct {
		Span
		value T
	}{value: v}
	s := &run.Span
	s.event, s.value = &a.event.declaration, unsafe.Pointer(&run.value)
	s.activity.Begin(ctx, activity.Name{Kind: activity.Span, Route: a.name})
	return &s.activity, s
}

// Span is one run of an [Activity]. Its methods may be called from any
// goroutine, and on nil.
type Span struct {
	activity activity.Activity
	event    *declaration
	value    unsafe.Pointer // a T
	failure  atomic.Pointer[string]
}

// Fail marks the span as failed, with the text of err less the credentials and
// query of any URL in it. It does not end the span. The first error stands, and
// nil is none.
func (s *Span) Fail(err error) {
	if s == nil || err == nil {
		return
	}
	// fmt survives an Error method that panics, as one on a nil pointer may.
	text := activity.StripURLs(fmt.Sprint(err))
	if text == "" {
		text = fmt.Sprintf("%T", err)
	}
	s.failure.CompareAndSwap(nil, &text)
}

// End records the span. Later calls record nothing.
func (s *Span) End() {
	if s != nil && s.event != nil {
		s.end()
	}
}

func (s *Span) end() {
	e, first := s.activity.End()
	if !first || s.event.mask.Load() == 0 {
		return
	}
	x := e.Extra()
	if text := s.failure.Load(); text != nil {
		x.Failure = *text
	}
	s.event.record(s.value, &x)
}
