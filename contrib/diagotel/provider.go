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
	Scope string `diag:"scope"` // the instrumentation's name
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
	return &tracer{p.TracerProvider.Tracer(name, opts...), p, name}
}

type tracer struct {
	trace.Tracer
	provider *tracerProvider
	scope    string
}

func (t *tracer) Start(ctx context.Context, name string, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	if !requests.Enabled() && !calls.Enabled() || ctx == nil {
		return t.Tracer.Start(ctx, name, opts...)
	}
	parent := trace.SpanFromContext(ctx)
	if wrapped, ok := parent.(*span); ok && wrapped.Span.IsRecording() {
		ctx = trace.ContextWithSpan(ctx, wrapped.Span) // the SDK counts children only in spans of its own type
	}
	ctx, inner := t.Tracer.Start(ctx, name, opts...)
	config := trace.NewSpanStartConfig(opts...)
	s := &span{Span: inner, provider: t.provider, about: about{name: name, kind: config.SpanKind()}}
	s.about.add(config.Attributes())
	ctx = t.begin(ctx, s, parent.SpanContext())
	return trace.ContextWithSpan(ctx, s), s
}

// begin starts the request or call that s stands for, unless that is being recorded already.
func (t *tracer) begin(ctx context.Context, s *span, parent trace.SpanContext) context.Context {
	own := s.SpanContext()
	switch kind := s.about.kind; {
	case s.about.isCall():
		sent := eventpipe.Work{Traceparent: traceparent(own)}
		if calls.Enabled() && !eventpipe.AmendCall(ctx, sent) {
			ctx, s.work = calls.Start(ctx, s.about.work(sent.Traceparent), fields{t.scope})
		}
	case kind == trace.SpanKindServer, kind == trace.SpanKindConsumer:
		// A request carries the context that it came with, which is how its caller's call finds it.
		if parent.IsRemote() && parent.TraceID() == own.TraceID() {
			own = parent
		}
		received := eventpipe.Work{Traceparent: traceparent(own)}
		if kind == trace.SpanKindServer && eventpipe.AmendRequest(ctx, received) {
			s.enclosing = ctx
		} else {
			ctx, s.work = requests.Start(ctx, s.about.work(received.Traceparent), fields{t.scope})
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
