package eventpipe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/secret"
)

// Span is one run of an [Activity], a [Request] or a [Call]. Its methods may be
// called from any goroutine, and on nil.
type Span struct {
	*run    // nil for a job that began while nobody listened, which has only a ticket
	earlier activity.Ticket
}

func (s *Span) isRecorded() bool { return s != nil && s.run != nil }

// run is the part of a span that is needed to record it.
type run struct {
	activity activity.Activity
	span     Span
	event    *declaration
	value    unsafe.Pointer // a T

	mu      sync.Mutex // guards these, and the T until closed is set
	closed  bool
	failure string
	// canceled is set if a call's context had ended as it failed, or by [Span.Canceled].
	canceled *event.Cancellation
}

// spanContext is a span as the context of its work. Its declaration is the key
// that finds it.
type spanContext struct{ *activity.Activity }

// Value implements context.Context.
func (c spanContext) Value(key any) any {
	r := (*run)(unsafe.Pointer(c.Activity)) // the activity is its first field
	if key == any(r.event) {
		return &r.span
	}
	return c.Activity.Value(key)
}

func startSpan[T any](ctx context.Context, d *declaration, name activity.Name, v T) (context.Context, *Span) {
	whole := &struct {
		run
		value T
	}{value: v}
	s := &whole.span
	s.run = &whole.run
	s.event, s.value = d, unsafe.Pointer(&whole.value)
	d.begin(ctx, &s.activity, &name)
	return spanContext{&s.activity}, s
}

// begin starts a run of d. The stack of a request's start tells its goroutine from
// those that it starts, unless it is nested and so runs under a frame of ours.
func (d *declaration) begin(ctx context.Context, a *activity.Activity, name *activity.Name) {
	if name.Kind != activity.Span && !name.Nested {
		keepStack(a)
	}
	a.Begin(ctx, name)
}

// keepStack is apart so that only those who need its room have it on their stack.
//
//go:noinline
func keepStack(a *activity.Activity) {
	var room [pipe.MaxFrames]uintptr
	a.KeepStack(slices.Clone(callers(&room)))
}

func updateSpan[T any](s *Span, d *declaration, change func(*T)) {
	if !s.isRecorded() || s.event != d {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		change((*T)(s.value))
	}
}

func spanIn(ctx context.Context, d *declaration) *Span {
	// The search is skipped unless some span may be open, or ending it would do nothing.
	if ctx == nil || !activity.MayBeOpen() {
		return nil
	}
	s, _ := ctx.Value(d).(*Span)
	return s
}

// Amend changes what the span of a request or a call says about itself. It takes
// the Name, System, Traceparent and Stream of w, each unless it is zero.
func (s *Span) Amend(w Work) {
	if s.isRecorded() {
		amend(&s.activity, &w)
	} else if s != nil && w.Stream {
		s.earlier.End() // it may wait for as long as it likes
	}
}

// Fail marks the span as failed, with the text of err less any credentials and any
// values that a database quotes in it. It does not end the span. The first error
// stands, and nil is none.
func (s *Span) Fail(err error) {
	if !s.isRecorded() || err == nil {
		return
	}
	text := secret.Failure(err)
	if text == "" {
		text = fmt.Sprintf("%T", err)
	}
	canceled := s.activity.CallCanceled(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == "" {
		s.failure, s.canceled = text, cmp.Or(s.canceled, canceled)
	}
}

// Canceled says that a request ended in a cancellation, which is no failure. Only a server that
// cancels every request's context before the span ends needs to say so, as gRPC's does.
func (s *Span) Canceled() {
	if !s.isRecorded() {
		return
	}
	canceled := s.activity.Abandoned()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.canceled = canceled
}

// End records the span. Later calls record nothing.
func (s *Span) End() {
	if s.isRecorded() {
		s.end()
	} else if s != nil {
		s.earlier.End()
	}
}

// Discard ends the span and writes no event, for a call that turned out not to be
// made. A request is still counted.
func (s *Span) Discard() {
	if s.isRecorded() {
		s.activity.End(false)
	} else if s != nil {
		s.earlier.End()
	}
}

func (s *Span) end() {
	s.mu.Lock()
	s.closed = true
	failure, canceled := s.failure, s.canceled
	s.mu.Unlock()

	e, first := s.activity.End(failure != "")
	if !first {
		return
	}
	x := s.activity.Extra(e)
	if !s.event.info.Stack {
		x.Stack = nil
	}
	if x.Slots, x.Failure = s.event.slotsFor(e.Duration), failure; x.Slots != 0 {
		writeCancellation(cmp.Or(canceled, s.activity.RequestCanceled(failure != "")), &x)
		name := s.activity.Name()
		s.event.recordAny(s.value, &x, &name)
	}
}
