package diaggrpc

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

var calls = eventpipe.NewCall[outcome](provider, "Call", eventpipe.Options{})

// ClientHandler returns a handler for [google.golang.org/grpc.WithStatsHandler].
func ClientHandler(opts ...Option) stats.Handler { return &client{newHandler(opts)} }

type client struct{ handler }

func (c *client) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	if !calls.Enabled() {
		return ctx
	}
	return c.start(ctx, info.FullMethodName)
}

func (c *client) start(ctx context.Context, method string) context.Context {
	if c.send {
		if md, _ := metadata.FromOutgoingContext(ctx); len(md[traceparent]) == 0 {
			ctx = metadata.AppendToOutgoingContext(ctx, traceparent, eventpipe.NextTraceparent(ctx))
		}
	}
	ctx, span := calls.Start(ctx, eventpipe.Work{Name: method, System: system}, outcome{})
	if span != nil {
		open.Add(1)
	}
	return ctx
}

func (c *client) HandleRPC(ctx context.Context, event stats.RPCStats) {
	if open.Load() != 0 {
		c.follow(ctx, event)
	}
}

func (c *client) follow(ctx context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.Begin:
		if event.IsClientStream || event.IsServerStream {
			calls.Span(ctx).Amend(eventpipe.Work{Stream: true})
		}
	case *stats.OutHeader:
		// This is what is really sent, whoever added it.
		if span := calls.Span(ctx); span != nil && len(event.Header[traceparent]) > 0 {
			span.Amend(eventpipe.Work{Traceparent: event.Header[traceparent][0]})
		}
	case *stats.End:
		if span := calls.Span(ctx); span != nil {
			code := status.Code(event.Error)
			calls.Update(span, func(o *outcome) { o.set(code) })
			if code != codes.OK {
				c.fail(span, code, event.Error)
			}
			span.End()
		}
	}
}
