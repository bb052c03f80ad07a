// Package diaggrpc records the RPCs that a program serves and makes, unary and streaming.
//
//	server := grpc.NewServer(grpc.StatsHandler(diaggrpc.ServerHandler()))
//	conn, err := grpc.NewClient(target, grpc.WithStatsHandler(diaggrpc.ClientHandler()))
//
// gRPC takes any number of stats handlers, so others and interceptors work as before.
//
// The provider is grpc. A served RPC is a Request, which is listed, counted and explained
// as an HTTP request is. Each attempt at an outgoing RPC is a Call. Streaming RPCs are
// taken to be long on purpose, and are never called slow.
//
// The method, the status code and the traceparent are recorded. Messages and other
// metadata never are. While nobody listens, RPCs pass straight through.
package diaggrpc

import (
	"context"
	"errors"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/redact"
)

const (
	system      = "gRPC"
	traceparent = "traceparent"
)

var provider = eventpipe.NewProvider("grpc")

// open counts the RPCs that are being recorded. gRPC reports seven events for each
// RPC, and while this is zero none of them is looked at.
var open atomic.Int64

// outcome is the fields of a request or a call.
type outcome struct {
	Code string `diag:"code"`
}

// set notes how an RPC ended. Only the first call counts.
func (o *outcome) set(code codes.Code) {
	if o.Code == "" {
		o.Code = code.String()
		open.Add(-1)
	}
}

// Option configures [ServerHandler] and [ClientHandler].
type Option struct{ messages, send bool }

// RecordStatusMessages records a failure's message beside its code. Messages often
// quote a request's data, which whoever may read recordings may then read.
func RecordStatusMessages() Option { return Option{messages: true} }

// SendTraceparent makes a client add a W3C traceparent to each RPC that it records, unless
// the RPC has one, so that an explanation can follow the call into the next service.
// A host with OpenTelemetry has no need of it. A server ignores it.
func SendTraceparent() Option { return Option{send: true} }

// handler is what servers and clients share.
type handler struct{ messages, send bool }

func newHandler(opts []Option) (h handler) {
	for _, opt := range opts {
		h.messages, h.send = h.messages || opt.messages, h.send || opt.send
	}
	return h
}

func (handler) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (handler) HandleConn(context.Context, stats.ConnStats)                       {}

func (h handler) fail(span *eventpipe.Span, code codes.Code, err error) {
	text := code.String()
	if h.messages {
		text += ": " + status.Convert(err).Message()
	}
	span.Fail(redact.KeepValues(errors.New(text)))
}

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}
