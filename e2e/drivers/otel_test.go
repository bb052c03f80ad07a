//go:build unix

package drivers

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	pb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/stats"

	"github.com/diagpipe/diagpipe/contrib/diaggrpc"
	"github.com/diagpipe/diagpipe/contrib/diagotel"
	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/diagtest"
)

func init() {
	otel.SetTracerProvider(diagotel.TracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))))
	otel.SetTextMapPropagator(propagation.TraceContext{})
}

// wantOneJoinedPair checks for one request and one call, which a traceparent joins.
func wantOneJoinedPair(t *testing.T, r *diagtest.Recorder, request, call, route string) {
	t.Helper()
	served, made := r.Wait(1, request)[0], r.Wait(1, call)[0]
	if all := r.Events("Request", "Call", "ClientRequest"); len(all) != 2 {
		t.Errorf("want two events, got %+v", all)
	}
	if served.Fields["route"] != route || served.Fields["traceparent"] == "" || served.Fields["traceparent"] != made.Fields["traceparent"] {
		t.Errorf("sent %v, and served %v", made.Fields, served.Fields)
	}
	if served.Failure != "" || made.Failure != "" {
		t.Errorf("the request failed with %q, and the call with %q", served.Failure, made.Failure)
	}
}

func TestOtelhttpInAnyOrder(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /things/{id}", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no such thing", http.StatusNotFound) })
	for name, c := range map[string]struct {
		handler              http.Handler
		transport            http.RoundTripper
		request, call, route string
	}{
		"alone":   {otelhttp.NewHandler(mux, "serve"), otelhttp.NewTransport(nil), "otel/Request", "otel/Call", "GET /things/{id}"},
		"outside": {otelhttp.NewHandler(diag.Middleware(mux), "serve"), otelhttp.NewTransport(diag.Transport(nil)), "go.http/Request", "ClientRequest", "/things/{id}"},
		"inside":  {diag.Middleware(otelhttp.NewHandler(mux, "serve")), diag.Transport(otelhttp.NewTransport(nil)), "go.http/Request", "ClientRequest", "/things/{id}"},
		"twice":   {diag.Middleware(mux), diag.Transport(otelhttp.NewTransport(diag.Transport(nil))), "go.http/Request", "ClientRequest", "/things/{id}"},
	} {
		t.Run(name, func(t *testing.T) {
			r := diagtest.Record(t, "@request,@call")
			server := httptest.NewServer(c.handler)
			response, err := (&http.Client{Transport: c.transport}).Get(server.URL + "/things/7")
			check(t, err)
			check(t, second(io.ReadAll(response.Body)), response.Body.Close())
			server.Close()
			wantOneJoinedPair(t, r, c.request, c.call, c.route)
		})
	}
}

func TestOtelgrpcInAnyOrder(t *testing.T) {
	handlers := map[rune][2]stats.Handler{
		'o': {otelgrpc.NewServerHandler(), otelgrpc.NewClientHandler()},
		'd': {diaggrpc.ServerHandler(), diaggrpc.ClientHandler()},
	}
	for order, provider := range map[string]string{"o": "otel", "od": "grpc", "do": "grpc", "dod": "grpc"} {
		t.Run(order, func(t *testing.T) {
			var serving []grpc.ServerOption
			dialing := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
			for _, which := range order {
				serving, dialing = append(serving, grpc.StatsHandler(handlers[which][0])), append(dialing, grpc.WithStatsHandler(handlers[which][1]))
			}
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			check(t, err)
			server := grpc.NewServer(serving...)
			pb.RegisterHealthServer(server, health.NewServer())
			go func() { _ = server.Serve(listener) }()
			conn, err := grpc.NewClient(listener.Addr().String(), dialing...)
			check(t, err)

			r := diagtest.Record(t, "@request,@call")
			check(t, second(pb.NewHealthClient(conn).Check(t.Context(), &pb.HealthCheckRequest{})), conn.Close())
			server.GracefulStop()
			wantOneJoinedPair(t, r, provider+"/Request", provider+"/Call", pb.Health_Check_FullMethodName)
		})
	}
}

func TestLeavingAStreamIsNoFailure(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	server := grpc.NewServer()
	defer server.Stop()
	pb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStatsHandler(diaggrpc.ClientHandler()))
	check(t, err)
	defer conn.Close()

	r := diagtest.Record(t, "grpc")
	ctx, leave := context.WithCancel(t.Context())
	stream, err := pb.NewHealthClient(conn).Watch(ctx, &pb.HealthCheckRequest{})
	check(t, err)
	// A call made with the stream's context is another call.
	check(t, second(pb.NewHealthClient(conn).Check(stream.Context(), &pb.HealthCheckRequest{})))
	leave()
	wantCalls(t, r.Wait(2, "Call"), pb.Health_Watch_FullMethodName, pb.Health_Check_FullMethodName)
}
