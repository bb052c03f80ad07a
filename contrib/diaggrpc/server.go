package diaggrpc

import (
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

var requests = eventpipe.NewRequest[request](provider, "Request", eventpipe.Options{})

type request struct {
	outcome
	method string
	unseen bool // the server has yet to show that it has this method
}

// ServerHandler returns a handler for [google.golang.org/grpc.StatsHandler]. Give each server its own.
func ServerHandler(opts ...Option) stats.Handler { return &server{handler: newHandler(opts)} }

// server starts a request in TagRPC, which runs on the goroutine that will serve it.
//
// gRPC reports neither a Begin nor an End for a method that the server lacks. So until
// a method has had a Begin, its requests are also ended when their context is.
type server struct {
	handler
	served      sync.Map // the methods that have had a Begin
	servedCount atomic.Int64
}

// maxMethods bounds served in a proxy, which takes any method that a client names.
const maxMethods = 4096

func (s *server) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	if !requests.Enabled() || requests.Span(ctx) != nil { // the server may have two of these handlers
		return ctx
	}
	return s.start(ctx, info.FullMethodName)
}

func (s *server) start(ctx context.Context, method string) context.Context {
	_, seen := s.served.Load(method)
	work := eventpipe.Work{Name: method, System: system, Traceparent: first(metadata.ValueFromIncomingContext(ctx, traceparent))}
	inner, span := requests.Start(ctx, work, request{method: method, unseen: !seen})
	if span == nil {
		return ctx
	}
	open.Add(1)
	if !seen {
		context.AfterFunc(ctx, func() { endIfUnknown(span) })
	}
	return inner
}

func endIfUnknown(span *eventpipe.Span) {
	unknown := false
	requests.Update(span, func(r *request) {
		if unknown = r.unseen; unknown {
			r.set(codes.Unimplemented)
		}
	})
	if unknown {
		span.Amend(eventpipe.Work{Name: "unknown method"}) // or clients would choose the names of routes
		span.End()
	}
}

func (s *server) HandleRPC(ctx context.Context, event stats.RPCStats) {
	if open.Load() != 0 {
		s.follow(ctx, event)
	}
}

func (s *server) follow(ctx context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.Begin:
		if span := requests.Span(ctx); span != nil {
			s.begin(span, event)
		}
	case *stats.End:
		if span := requests.Span(ctx); span != nil {
			s.end(span, event.Error)
		}
	}
}

func (s *server) begin(span *eventpipe.Span, event *stats.Begin) {
	requests.Update(span, func(r *request) {
		if r.unseen && s.servedCount.Load() < maxMethods {
			s.servedCount.Add(1)
			s.served.Store(r.method, nil)
		}
		r.unseen = false
	})
	if event.IsClientStream || event.IsServerStream {
		span.Amend(eventpipe.Work{Stream: true})
	}
}

func (s *server) end(span *eventpipe.Span, err error) {
	code := status.Code(err)
	requests.Update(span, func(r *request) { r.set(code) })
	switch code {
	// These are the server's fault, as a 5xx is in HTTP.
	case codes.Unknown, codes.DeadlineExceeded, codes.Unimplemented, codes.Internal, codes.Unavailable, codes.DataLoss:
		s.fail(span, code, err)
	case codes.Canceled:
		span.Canceled()
	}
	span.End()
}
