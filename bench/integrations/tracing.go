package main

import (
	"context"
	"net"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"

	"github.com/diagpipe/diagpipe/contrib/diaggrpc"
	"github.com/diagpipe/diagpipe/contrib/diagotel"
	"github.com/diagpipe/diagpipe/contrib/diagzap"
)

// grpcCases compare with otelgrpc, whose spans go in batches to an exporter that drops them.
func grpcCases() []comparison {
	peer := []otelgrpc.Option{
		otelgrpc.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithBatcher(tracetest.NewNoopExporter()))),
		otelgrpc.WithPropagators(propagation.TraceContext{}),
	}
	return []comparison{
		{name: "diaggrpc: a served RPC", calls: 1, bare: rpc(nullHandler{}, false), with: rpc(diaggrpc.ServerHandler(), false), peer: rpc(otelgrpc.NewServerHandler(peer...), false)},
		{name: "diaggrpc: an outgoing RPC", calls: 1, bare: rpc(nullHandler{}, true), with: rpc(diaggrpc.ClientHandler(), true), peer: rpc(otelgrpc.NewClientHandler(peer...), true)},
	}
}

type nullHandler struct{ stats.Handler }

func (nullHandler) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }
func (nullHandler) HandleRPC(context.Context, stats.RPCStats)                       {}

// rpc tells a handler what gRPC does during a unary RPC.
func rpc(h stats.Handler, client bool) op {
	md := metadata.Pairs("content-type", "application/grpc", "user-agent", "grpc-go", ":authority", "localhost",
		"traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")
	addr := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 50051}
	info := &stats.RPCTagInfo{FullMethodName: "/shop.Stock/Count"}
	if client {
		events := []stats.RPCStats{&stats.Begin{Client: true}, &stats.OutHeader{Client: true, RemoteAddr: addr}, &stats.OutPayload{Client: true},
			&stats.InHeader{Client: true}, &stats.InPayload{Client: true}, &stats.InTrailer{Client: true}, &stats.End{Client: true}}
		return func(ctx context.Context) { replay(h.TagRPC(ctx, info), h, events) }
	}
	incoming := metadata.NewIncomingContext(context.Background(), md)
	events := []stats.RPCStats{&stats.InHeader{Header: md, LocalAddr: addr}, &stats.Begin{}, &stats.InPayload{},
		&stats.OutHeader{}, &stats.OutPayload{}, &stats.OutTrailer{}, &stats.End{}}
	return func(context.Context) { replay(h.TagRPC(incoming, info), h, events) }
}

func replay(ctx context.Context, h stats.Handler, events []stats.RPCStats) {
	for _, event := range events {
		h.HandleRPC(ctx, event)
	}
}

func otelCases() []comparison {
	sdk := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))
	opts := []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(attribute.String("db.system.name", "postgresql"), attribute.String("db.query.text", statement)),
	}
	span := func(tp trace.TracerProvider) op {
		tracer := tp.Tracer("bench")
		return func(ctx context.Context) {
			_, span := tracer.Start(ctx, "select", opts...)
			span.End()
		}
	}
	return []comparison{{name: "diagotel: a database's span, not sampled", calls: 1, bare: span(sdk), with: span(diagotel.TracerProvider(sdk))}}
}

// nullCore takes lines from the level info up, and drops them.
type nullCore struct{ zapcore.Core }

func (*nullCore) Enabled(level zapcore.Level) bool           { return level >= zap.InfoLevel }
func (*nullCore) Write(zapcore.Entry, []zapcore.Field) error { return nil }

func (c *nullCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func zapCases() []comparison {
	logger := zap.New(&nullCore{})
	fields := []zap.Field{zap.String("sku", "hat"), zap.Int("qty", 2)}
	line := func(l *zap.Logger, level zapcore.Level) op {
		return func(context.Context) { l.Log(level, "order placed", fields...) }
	}
	wrapped := logger.WithOptions(zap.WrapCore(diagzap.Core))
	return []comparison{
		{name: "diagzap: a line that the logger prints", calls: 1, bare: line(logger, zap.InfoLevel), with: line(wrapped, zap.InfoLevel)},
		{name: "diagzap: a debug line that it does not", calls: 1, bare: line(logger, zap.DebugLevel), with: line(wrapped, zap.DebugLevel)},
	}
}
