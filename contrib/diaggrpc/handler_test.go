package diaggrpc

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	pb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/diagpipe/diagpipe/diag/diagtest"
)

// dial connects to a health service, whose Check fails when it is asked about "broken".
func dial(t *testing.T, opts ...Option) *grpc.ClientConn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.StatsHandler(ServerHandler(opts...)),
		grpc.UnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if r.(*pb.HealthCheckRequest).Service == "broken" {
				return nil, status.Error(codes.Internal, "no row for secret")
			}
			return next(ctx, r)
		}))
	pb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStatsHandler(ClientHandler(opts...)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// check makes one unary RPC, and returns its two records.
func check(ctx context.Context, t *testing.T, service string, opts ...Option) (served, made diagtest.Event) {
	r := diagtest.Record(t, "grpc")
	_, _ = pb.NewHealthClient(dial(t, opts...)).Check(ctx, &pb.HealthCheckRequest{Service: service})
	return r.Wait(1, "Request")[0], r.Wait(1, "Call")[0]
}

func TestOutcomes(t *testing.T) {
	for _, c := range []struct {
		service, code, served, made string
		opts                        []Option
	}{
		{"", "OK", "", "", nil},
		{"absent", "NotFound", "", "NotFound", nil},
		{"broken", "Internal", "Internal", "Internal", nil},
		{"broken", "Internal", "Internal: no row for secret", "Internal: no row for secret", []Option{RecordStatusMessages()}},
	} {
		served, made := check(metadata.AppendToOutgoingContext(t.Context(), "authorization", "hunter2"), t, c.service, c.opts...)
		if served.Fields["route"] != pb.Health_Check_FullMethodName || made.Fields["operation"] != pb.Health_Check_FullMethodName ||
			served.Fields["code"] != c.code || made.Fields["code"] != c.code || served.Failure != c.served || made.Failure != c.made ||
			served.Fields["stream"] != false || strings.Contains(fmt.Sprint(served, made), "hunter2") {
			t.Errorf("%q gives\n%+v\n%+v", c.service, served, made)
		}
	}
}

func TestTraceparent(t *testing.T) {
	const own = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	if served, _ := check(t.Context(), t, ""); served.Fields["traceparent"] != "" {
		t.Errorf("%v was sent unasked", served.Fields)
	}
	if served, made := check(t.Context(), t, "", SendTraceparent()); served.Fields["traceparent"] == "" || served.Fields["traceparent"] != made.Fields["traceparent"] {
		t.Errorf("sent %v, and received %v", made.Fields, served.Fields)
	}
	served, made := check(metadata.AppendToOutgoingContext(t.Context(), "traceparent", own), t, "", SendTraceparent())
	if served.Fields["traceparent"] != own || made.Fields["traceparent"] != own {
		t.Errorf("sent %v, and received %v", made.Fields, served.Fields)
	}
}

func TestAStreamSaysThatItIsOne(t *testing.T) {
	r := diagtest.Record(t, "grpc")
	ctx, cancel := context.WithCancel(t.Context())
	stream, err := pb.NewHealthClient(dial(t)).Watch(ctx, &pb.HealthCheckRequest{})
	if err == nil {
		_, err = stream.Recv()
	}
	if cancel(); err != nil {
		t.Fatal(err)
	}
	for _, e := range r.Wait(2, "Request", "Call") {
		if e.Fields["stream"] != true {
			t.Errorf("got %+v", e)
		}
	}
}

func TestAnUnknownMethodEnds(t *testing.T) {
	r := diagtest.Record(t, "grpc")
	_ = dial(t).Invoke(t.Context(), "/no.Such/Method", &pb.HealthCheckRequest{}, &pb.HealthCheckResponse{})
	if f := r.Wait(1, "Request")[0].Fields; f["route"] != "unknown method" || f["code"] != "Unimplemented" {
		t.Errorf("got %v", f)
	}
}

func TestNoAllocationWhileNobodyListens(t *testing.T) {
	info, end := &stats.RPCTagInfo{}, &stats.End{}
	for _, h := range []stats.Handler{ServerHandler(), ClientHandler(SendTraceparent())} {
		if n := testing.AllocsPerRun(100, func() { h.HandleRPC(h.TagRPC(context.Background(), info), end) }); n != 0 {
			t.Errorf("%T: %v allocations", h, n)
		}
	}
}
