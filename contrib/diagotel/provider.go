// Package diagotel turns OpenTelemetry's spans into requests and calls, so that any
// library with OpenTelemetry instrumentation is explained, whether or not its spans are sampled.
//
//	otel.SetTracerProvider(diagotel.TracerProvider(tp))
//
// The provider is otel. A server's or a consumer's span is a Request, and a client's or a
// producer's span is a Call. Both carry their trace's id. Work that diag.Middleware,
// diag.Transport or another integration records too is recorded once, by them, with that id.
//
// Of a span, only what names its work is recorded: a route, an RPC's method, a statement
// without its literals, a command without its arguments. tp gets every span as before.
// While nobody listens, spans pass straight through.
package diagotel

import (
	"context"
	"encoding/hex"
	"strings"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

var (
	provider = eventpipe.NewProvider("otel")
	requests = eventpipe.NewRequest[fields](provider, "Request", eventpipe.Options{})
	calls    = eventpipe.NewCall[fields](provider, "Call", eventpipe.Options{})
)

type fields struct {
	Scope      string `diag:"scope"`      // the instrumentation's name
	HTTPStatus int64  `diag:"httpStatus"` // if it is 400 or more
}

// TracerProvider returns a provider that passes every span to tp. If tp is nil, spans go
// nowhere else, and have a trace id only if their caller sent one.
//
// It wraps the provider, since a span processor would miss the spans that are not sampled.
func TracerProvider(tp trace.TracerProvider) trace.TracerProvider {
	switch tp.(type) {
	case nil:
		tp = noop.NewTracerProvider()
	case *tracerProvider:
		return tp
	}
	return &tracerProvider{tp}
}

type tracerProvider struct{ trace.TracerProvider }

func (p *tracerProvider) Tracer(name string, opts ...trace.TracerOption) trace.Tracer {
	t := &tracer{Tracer: p.TracerProvider.Tracer(name, opts...), provider: p, scope: name}
	if strings.Contains(name, "otelsql") {
		t.sql = new(sqlCalls)
	}
	return t
}

type tracer struct {
	trace.Tracer
	provider *tracerProvider
	scope    string
	sql      *sqlCalls // nil unless it instruments database/sql
}

func (t *tracer) Start(ctx context.Context, name string, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	if !requests.Enabled() && !calls.Enabled() || ctx == nil {
		return t.Tracer.Start(ctx, name, opts...)
	}
	caller, parent := ctx, trace.SpanFromContext(ctx)
	wrapped, _ := parent.(*span)
	if wrapped != nil && wrapped.Span.IsRecording() {
		ctx = trace.ContextWithSpan(ctx, wrapped.Span) // the SDK counts children only in spans of its own type
	}
	ctx, inner := t.Tracer.Start(ctx, name, opts...)
	config := trace.NewSpanStartConfig(opts...)
	s := &span{Span: inner, tracer: t, about: about{name: name, kind: config.SpanKind()}}
	s.about.add(config.Attributes())
	if t.sql != nil {
		s.about.step = currentStep()
	}
	switch {
	case !s.about.isCall():
		ctx = t.beginRequest(ctx, s, parent.SpanContext())
	case !calls.Enabled():
	case s.about.step != noStep:
		ctx = t.sql.begin(ctx, caller, s, wrapped)
	default:
		ctx = s.beginCall(ctx, wrapped)
	}
	return trace.ContextWithSpan(ctx, s), s
}

// beginCall starts the call that s stands for, unless s is inside one that is being recorded.
// parent is nil unless the span round s is one of ours.
func (s *span) beginCall(ctx context.Context, parent *span) context.Context {
	w := s.about.work(traceparent(s.SpanContext()))
	if outer, ok := eventpipe.CurrentCall(ctx); ok && (outer.Kind == eventpipe.RoundTrip || outer.Kind == w.Kind) {
		eventpipe.AmendCall(ctx, eventpipe.Work{Traceparent: w.Traceparent})
		if parent != nil && parent.work != nil {
			s.outer = parent
		}
		return ctx
	}
	// The execution trace keeps the first name for good. That of a span whose attributes are
	// yet to come may be a whole command, in a language that is not known until then.
	name := w.Name
	if w.System == "" {
		w.Name = firstWord(name)
	}
	if ctx, s.work = calls.Start(ctx, w, fields{Scope: s.tracer.scope}); w.Name != name {
		s.work.Amend(eventpipe.Work{Name: name})
	}
	return ctx
}

// beginRequest starts the request that s stands for, if it does and that is not being recorded already.
func (t *tracer) beginRequest(ctx context.Context, s *span, parent trace.SpanContext) context.Context {
	own := s.SpanContext()
	switch kind := s.about.kind; {
	case kind == trace.SpanKindServer, kind == trace.SpanKindConsumer:
		// A request carries the context that it came with, which is how its caller's call finds it.
		if parent.IsRemote() && parent.TraceID() == own.TraceID() {
			own = parent
		}
		received := eventpipe.Work{Traceparent: traceparent(own)}
		if kind == trace.SpanKindServer && eventpipe.AmendRequest(ctx, received) {
			s.enclosing = ctx
		} else {
			ctx, s.work = requests.Start(ctx, s.about.work(received.Traceparent), fields{Scope: t.scope})
		}
	case !parent.IsValid():
		// The host's own span begins a trace, perhaps inside a job.
		eventpipe.AmendRequest(ctx, eventpipe.Work{Traceparent: traceparent(own)})
	}
	return ctx
}

func traceparent(sc trace.SpanContext) string {
	if !sc.IsValid() {
		return ""
	}
	traceID, spanID := sc.TraceID(), sc.SpanID()
	text := append(make([]byte, 0, 55), "00-"...)
	text = append(hex.AppendEncode(text, traceID[:]), '-')
	text = append(hex.AppendEncode(text, spanID[:]), '-')
	return string(hex.AppendEncode(text, []byte{byte(sc.TraceFlags())}))
}
