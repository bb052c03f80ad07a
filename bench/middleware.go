//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

var (
	_ = register("middleware/off", middlewareOff)
	_ = register("middleware/recording", middlewareRecording)
	_ = register("middleware/default-session", defaultSession)
)

const (
	// defaultProviders gets the perf engine where that works, since our sessions have no end.
	defaultProviders = config.DefaultProviders
	// labellingProviders is the default session on the engine that it gets if it has an
	// end, whose samples carry labels.
	labellingProviders = "go.runtime,go.cpu:::engine=signal,go.http,@request,@call"
)

// nullResponse costs nothing, so that what is left is the middleware.
type nullResponse struct{}

func (nullResponse) Header() http.Header         { return nil }
func (nullResponse) Write(b []byte) (int, error) { return len(b), nil }
func (nullResponse) WriteHeader(int)             {}

// ordersMux has a few routes, one of which burns so many steps.
func ordersMux(steps int) *http.ServeMux {
	mux, body := http.NewServeMux(), []byte("ok")
	for _, pattern := range []string{"GET /orders/{id}", "POST /orders", "GET /users/{id}", "GET /healthz"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			burn(steps)
			_, _ = w.Write(body)
		})
	}
	return mux
}

func serveOrders(h http.Handler) func(n int) {
	r := httptest.NewRequest(http.MethodGet, "/orders/7", nil)
	return func(n int) {
		for range n {
			r.Pattern = "" // as a server gives it
			h.ServeHTTP(nullResponse{}, r)
		}
	}
}

// addedTo returns what each round of s took beyond that of base.
func addedTo(base, s series) series {
	added := make(series, len(s))
	for i := range s {
		added[i] = s[i] - base[i]
	}
	return added
}

// listening measures while a session of providers runs, and counts its events.
func (t *tally) listening(providers string, measure func() float64) func() float64 {
	return func() float64 {
		store := session.NewStore(session.Options{})
		defer store.Close()
		filters, err := parse.Providers(providers)
		if err != nil {
			panic(err)
		}
		sess, err := store.Start(session.Config{Filters: filters})
		if err != nil {
			panic(err)
		}
		result := measure()
		status := sess.Status()
		t.offered += status.Offered
		t.dropped += status.Dropped
		return result
	}
}

func middlewareOff() error {
	// With no router behind it, whose own time would drown the difference.
	empty := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	wrapped := serveOrders(diag.Middleware(empty))
	r := interleave(10, nsPerOp(10_000_000, serveOrders(empty)), nsPerOp(10_000_000, wrapped))
	report("Middleware, nobody listening: time added", addedTo(r[0], r[1]).mean(), "ns", atMost(20))
	report("  allocations", exactly(testing.AllocsPerRun(1000, func() { wrapped(1) })), "", atMost(0))
	return nil
}

func middlewareRecording() error {
	const n = 100_000
	mux := ordersMux(0)
	// otelhttp records spans and exports them to nowhere. Its metrics are left off.
	otel := sdktrace.NewTracerProvider(sdktrace.WithBatcher(tracetest.NewNoopExporter(), sdktrace.WithBlocking()))
	ours := nsPerOp(n, serveOrders(diag.Middleware(mux)))
	var counts tally
	r := interleave(30,
		nsPerOp(n, serveOrders(mux)),
		counts.listening("go.http", ours),
		counts.listening(defaultProviders, ours),
		counts.listening(labellingProviders, ours),
		nsPerOp(n/4, serveOrders(otelhttp.NewHandler(mux, "", otelhttp.WithTracerProvider(otel)))))
	alone, usual, labelled, peer := addedTo(r[0], r[1]), addedTo(r[0], r[2]), addedTo(r[0], r[3]), addedTo(r[0], r[4])
	report("a bare ServeMux", r[0].mean(), "ns", noTarget)
	report("Middleware, recording go.http: time added", alone.mean(), "ns", atMost(1000))
	report("Middleware, default session with no end: time added", usual.mean(), "ns", atMost(1000))
	report("Middleware, recording with labels: time added", labelled.mean(), "ns", atMost(1000))
	report("otelhttp, recording: time added", peer.mean(), "ns", noTarget)
	report("otelhttp / go.http", ratio(peer, alone), "×", atLeast(3))
	report("otelhttp / default session", ratio(peer, usual), "×", noTarget)
	report("otelhttp / recording with labels", ratio(peer, labelled), "×", atLeast(12))
	allocations := func(h http.Handler) float64 {
		serve := serveOrders(h)
		return testing.AllocsPerRun(n, func() { serve(1) })
	}
	withLabels := counts.listening(labellingProviders, func() float64 { return allocations(diag.Middleware(mux)) })()
	report("allocations added with labels, the request's copy included", exactly(withLabels-allocations(mux)), "", atMost(2))
	report("events dropped", counts.lostPercent(), "%", noTarget)
	return otel.Shutdown(context.Background())
}

func defaultSession() error {
	handler := diag.Middleware(ordersMux(stepsFor(200 * time.Microsecond)))
	server := httptest.NewServer(handler)
	defer server.Close()
	workers := 4 * runtime.GOMAXPROCS(0)
	client := server.Client()
	client.Transport.(*http.Transport).MaxIdleConnsPerHost = workers
	load := func() float64 {
		return throughput(workers, scaled(400*time.Millisecond), func() {
			resp, err := client.Get(server.URL + "/orders/7")
			if err != nil {
				panic(err)
			}
			_, _ = io.Copy(io.Discard, resp.Body)
			_ = resp.Body.Close()
		})
	}
	var counts tally
	r := interleave(50, load, counts.listening(defaultProviders, load))
	if counts.offered == 0 {
		return errors.New("the session recorded nothing")
	}
	report("a 200 µs handler over loopback, with no session", r[0].mean(), "requests/s", noTarget)
	report("throughput with the default session", ratio(r[1], r[0]), "×", atLeast(0.97))
	report("events dropped", counts.lostPercent(), "%", noTarget)
	return nil
}
