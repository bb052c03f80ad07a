package eventpipe

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// Work describes a request or a call.
type Work struct {
	// Name is what work of one kind shares: for a request its route, RPC method or
	// job; for a call its operation, such as a statement without its literals.
	// Keep ids out of it. Tokens and credentials in it are masked.
	Name string
	// System is what a call talks to, such as "PostgreSQL", or how a request came,
	// such as "gRPC".
	System string
	// Kind says what sort of call this is. A request has none.
	Kind CallKind
	// Traceparent is the W3C trace context: the one that a request came with, or
	// that a call sends. One that is not valid is ignored.
	Traceparent string
	// Stream says that the work is long on purpose, as a subscription or a long
	// poll is. It is never called slow, and is left out of latency.
	Stream bool
	// Fallback is for integrations that see the work of any library, and so may
	// see the same work as a more specific one. If a request begins inside a
	// fallback request, or a call directly inside a fallback call of its kind, it
	// takes over the traceparent and only it is recorded.
	Fallback bool
}

// CallKind says what sort of call a span is.
type CallKind uint8

// The kinds of call. The caller waits during the first two. During the others it
// holds something that other requests may be waiting for.
const (
	RoundTrip   CallKind = iota // a question and its answer
	PoolWait                    // waiting for a pool's connection
	PoolHold                    // having a connection, from take to release
	Transaction                 // an open transaction
)

func (w *Work) name(kind activity.Kind) activity.Name {
	n := activity.Name{
		Kind: kind, Route: w.Name, System: w.System, Traceparent: event.ValidTraceparent(w.Traceparent),
		Stream: w.Stream, Fallback: w.Fallback,
	}
	if kind == activity.Client && w.Kind <= Transaction {
		n.Call = activity.CallKind(w.Kind)
	}
	return n
}

// The fields that come before a host's own.
type (
	requestHead struct {
		Route       string `diag:"route"`
		System      string `diag:"system"`
		Traceparent string `diag:"traceparent"`
		Stream      bool   `diag:"stream"`
	}
	callHead struct {
		Operation   string         `diag:"operation"`
		System      string         `diag:"system"`
		Kind        event.CallKind `diag:"kind"`
		Traceparent string         `diag:"traceparent"`
		Stream      bool           `diag:"stream"`
	}
)

// Request is a kind of work that the process serves: an RPC, a message, a job.
// Its runs get all that HTTP requests get. They are listed, also while in flight,
// counted by go.runtime and explained, and their name labels CPU samples. It is
// safe for concurrent use.
type Request[T any] struct{ event *declaration }

// NewRequest declares a kind of request, usually in a package-level variable. Each
// run is one event, written at its end, with the fields route, system, traceparent
// and stream, and then those of T. Options.Stack records the stack of its start.
//
// Readers give a meaning to those names, and to operation, kind, method, host, path
// and status. A field of T that has one of them gets an underscore after it.
func NewRequest[T any](p *Provider, name string, opts Options) *Request[T] {
	return &Request[T]{declareWork[requestHead, T](p, name, opts, event.RoleRequest)}
}

// Enabled reports whether Start would return a span. Use it to skip costly preparation.
func (r *Request[T]) Enabled() bool { return Listening() }

// Start begins a request. Pass the returned context to all that serves it, and
// call Start on the goroutine that does, which carries the request's pprof labels
// until it calls [Span.End].
//
// v is recorded when the span ends, so what it refers to must not change until
// then. While nobody listens, Start returns ctx itself and a nil span.
func (r *Request[T]) Start(ctx context.Context, w Work, v T) (context.Context, *Span) {
	if w.Stream {
		activity.NoteStream()
	}
	if !r.Enabled() || ctx == nil {
		return ctx, nil
	}
	return startSpan(ctx, r.event, w.name(activity.Request), v)
}

// Update lets change fill in the fields of s, such as its outcome. It does nothing
// unless r started s and s has not ended. Calls for one span never overlap.
func (r *Request[T]) Update(s *Span, change func(*T)) { updateSpan(s, r.event, change) }

// Span returns the innermost span in ctx that r started, or nil. It serves hooks
// that are handed only a context at the end.
func (r *Request[T]) Span(ctx context.Context) *Span { return spanIn(ctx, r.event) }

// Call is a kind of wait for something outside the process, such as a query or an
// RPC. Explanations tell a request's time in terms of its calls. It is safe for
// concurrent use.
type Call[T any] struct{ event *declaration }

// NewCall declares a kind of call, usually in a package-level variable. Each run is
// one event, written at its end, with the stack of its start; the fields operation,
// system, kind, traceparent and stream; and then those of T, as for [NewRequest].
func NewCall[T any](p *Provider, name string, opts Options) *Call[T] {
	opts.Stack = true
	return &Call[T]{declareWork[callHead, T](p, name, opts, event.RoleCall)}
}

// Enabled reports whether Start would return a span. Use it to skip costly preparation.
func (c *Call[T]) Enabled() bool { return c.event.mask.Load() != 0 }

// Start begins a call, as a child of the activity in ctx. It may end on any goroutine.
//
// v is recorded when the span ends, so what it refers to must not change until
// then. While no session wants the call, Start returns ctx itself and a nil span.
func (c *Call[T]) Start(ctx context.Context, w Work, v T) (context.Context, *Span) {
	if !c.Enabled() || ctx == nil {
		return ctx, nil
	}
	return startSpan(ctx, c.event, w.name(activity.Client), v)
}

// Update is as [Request.Update].
func (c *Call[T]) Update(s *Span, change func(*T)) { updateSpan(s, c.event, change) }

// Span is as [Request.Span].
func (c *Call[T]) Span(ctx context.Context) *Span { return spanIn(ctx, c.event) }

// Listening reports whether anything records requests. While it is false, an integration
// can pass them straight through.
func Listening() bool { return activity.Needs() != 0 }

// Carry is for a framework's own context, which keeps values but cannot be derived from another. If
// its Value gives what set was given, calls and logs that are made with it belong to the activity of ctx.
func Carry(ctx context.Context, set func(key, value any)) { activity.Carry(ctx, set) }

// AmendRequest is [Span.Amend] for the request that ctx belongs to, whoever began
// it. It reports whether ctx has a request that is being recorded and has not ended.
func AmendRequest(ctx context.Context, w Work) bool {
	return activity.Needs() != 0 && amend(activity.Serving(ctx), &w)
}

// AmendCall is [AmendRequest] for the round trip that ctx is directly inside.
func AmendCall(ctx context.Context, w Work) bool {
	return activity.Needs() != 0 && amend(activity.Calling(ctx), &w)
}

// CurrentCall describes the call that ctx is directly inside, if one is being recorded
// and has not ended. An integration uses it to leave out a call that another, further
// out, records already.
func CurrentCall(ctx context.Context) (w Work, ok bool) {
	a := activity.OpenCall(ctx)
	if a == nil {
		return w, false
	}
	n := a.Name()
	return Work{n.Route, n.System, CallKind(n.Call), n.Traceparent, n.Stream, n.Fallback}, true
}

// NextTraceparent returns a W3C traceparent for a call to send, for hosts that have
// no tracer to make one. It continues the trace of the request that ctx belongs to.
// If that has none it starts a trace, marked as sampled, and records it on the request.
func NextTraceparent(ctx context.Context) string { return activity.NextTraceparent(ctx) }

func amend(a *activity.Activity, w *Work) bool {
	if a != nil {
		a.Amend(w.name(activity.Span))
	}
	return a != nil
}

// declareWork declares an event whose fields are those of Head and then those of T.
func declareWork[Head, T any](p *Provider, name string, opts Options, role event.Role) *declaration {
	e := new(Event[T])
	e.outer = e
	e.prepare(reflect.TypeFor[T](), name, opts, true)
	schema := e.info.Schema
	var notes []string
	for i := range schema.Fields {
		if f := &schema.Fields[i]; event.IsWorkField(f.Name) {
			old, free := f.Name, f.Name
			for slices.ContainsFunc(schema.Fields, func(g event.Field) bool { return g.Name == free }) {
				free += "_"
			}
			f.Name = free
			notes = append(notes, fmt.Sprintf("The field %s of %s is recorded as %s, since requests and calls use that name. Rename it with a diag tag.", old, name, f.Name))
		}
	}
	head, fields, _ := newPlan(reflect.TypeFor[Head]())
	e.head, schema.Fields, schema.Role = head.steps, append(fields, schema.Fields...), role
	return &p.add(&e.declaration, notes...).(*Event[T]).declaration
}

// maxName bounds each text of a head, so that it leaves room for the host's fields.
const maxName = 2048

// appendHead appends the fields that describe a request or a call.
func (d *declaration) appendHead(rec []byte, n *activity.Name, cut *bool) []byte {
	if n.Kind == activity.Request {
		head := requestHead{n.Route, n.System, n.Traceparent, n.Stream}
		return encode(rec, d.head, unsafe.Pointer(&head), maxName, cut)
	}
	head := callHead{n.Route, n.System, n.Call.Stored(), n.Traceparent, n.Stream}
	return encode(rec, d.head, unsafe.Pointer(&head), maxName, cut)
}

// Begin starts a request or call of diagpipe's own providers, in an activity that is
// part of the caller's own allocation.
func (e *Event[T]) Begin(ctx context.Context, _ pipe.Key, a *activity.Activity, name *activity.Name) {
	e.begin(ctx, a, name)
}

// EmitEnd writes the event that ends a request or call of diagpipe's own providers,
// to the sessions that take one of its duration. canceled may be nil.
func (e *Event[T]) EmitEnd(_ pipe.Key, v T, x *pipe.Extra, canceled *event.Cancellation) {
	if x.Slots = e.slotsFor(x.Duration); x.Slots != 0 {
		writeCancellation(canceled, x)
		e.recordAny(unsafe.Pointer(&v), x, nil)
	}
}

// StartBackground is Start for a job, which never replaces a request around it, and is
// listed also if nobody listens.
func (r *Request[T]) StartBackground(ctx context.Context, _ pipe.Key, name string) (context.Context, *Span) {
	if !r.Enabled() || ctx == nil {
		return ctx, &Span{earlier: activity.Note(activity.Request, 0, name, "job")}
	}
	var v T
	return startSpan(ctx, r.event, activity.Name{Kind: activity.Request, Route: name, System: "job", Background: true}, v)
}
