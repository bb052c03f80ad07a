package diaggrpc

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

var calls = eventpipe.NewCall[call](provider, "Call", eventpipe.Options{})

type call struct {
	outcome
	begun, stream bool
}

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
	// Every handler is asked to tag an RPC before any is told of its Begin. So a call that has
	// not begun is this one, from a second handler, and not a stream whose context is in use.
	same := false
	if calls.Update(calls.Span(ctx), func(c *call) { same = !c.begun }); same {
		return ctx
	}
	ctx, span := calls.Start(ctx, eventpipe.Work{Name: method, System: system}, call{})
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
		span, stream := calls.Span(ctx), event.IsClientStream || event.IsServerStream
		calls.Update(span, func(c *call) { c.begun, c.stream = true, stream })
		span.Amend(eventpipe.Work{Stream: stream})
	case *stats.OutHeader:
		// This is what is really sent, whoever added it.
		if span := calls.Span(ctx); span != nil && len(event.Header[traceparent]) > 0 {
			span.Amend(eventpipe.Work{Traceparent: event.Header[traceparent][0]})
		}
	case *stats.End:
		if span := calls.Span(ctx); span != nil {
			code, stream := status.Code(event.Error), false
			calls.Update(span, func(c *call) {
				c.set(code)
				stream = c.stream
			})
			// To cancel a stream is how a client leaves it.
			if left := stream && code == codes.Canceled; code != codes.OK && !left {
				c.fail(span, code, event.Error)
			}
			span.End()
		}
	}
}
