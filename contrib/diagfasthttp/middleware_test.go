package diagfasthttp_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	fiber2 "github.com/gofiber/fiber/v2"
	recover2 "github.com/gofiber/fiber/v2/middleware/recover"
	"github.com/gofiber/fiber/v3"
	recover3 "github.com/gofiber/fiber/v3/middleware/recover"
	"github.com/valyala/fasthttp"

	"github.com/diagpipe/diagpipe/contrib/diagfasthttp"
	"github.com/diagpipe/diagpipe/contrib/diagfasthttp/diagfiber"
	"github.com/diagpipe/diagpipe/contrib/diagfasthttp/diagfiber2"
	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/diagtest"
)

const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

var logger = slog.New(diag.LogHandler(slog.DiscardHandler))

// serve returns a function that gets a path from a server, and returns the body.
func serve(t *testing.T, run func(net.Listener) error) (get func(path string) string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = run(listener) }()
	t.Cleanup(func() { _ = listener.Close() })
	return func(path string) string {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+listener.Addr().String()+path, nil)
		req.Header = http.Header{"Traceparent": {traceparent}, "X-Tenant": {"acme"}}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err.Error()
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return string(body)
	}
}

func serveHandler(t *testing.T, h fasthttp.RequestHandler) func(string) string {
	return serve(t, func(l net.Listener) error { return fasthttp.Serve(l, h) })
}

func outcome(e diagtest.Event) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s [%s] %d %s", e.Fields["method"], e.Fields["path"], e.Fields["route"], e.Fields["status"], e.Failure))
}

func TestRequests(t *testing.T) {
	handler := func(ctx *fasthttp.RequestCtx) {
		switch path := string(ctx.Path()); {
		case strings.HasPrefix(path, "/orders/"):
			diag.SetRoute(ctx, "/orders/{id}")
			logger.InfoContext(ctx, "found")
			ctx.SetBodyString("seven")
		case path == "/stream":
			ctx.SetBodyStreamWriter(func(w *bufio.Writer) { _, _ = w.WriteString("streamed") })
		case path == "/slow":
			ctx.TimeoutError("late")
		default:
			diag.SetError(ctx, errors.New("postgres://ann:hunter2@db is down"))
			ctx.Error("no", fasthttp.StatusBadGateway)
		}
	}
	get := serveHandler(t, diagfasthttp.Middleware(diagfasthttp.Middleware(handler)))
	r := diagtest.Record(t, "go.http,go.log")
	cases := []struct{ path, body, want string }{
		{"/orders/7?key=1", "seven", "GET /orders/7 [/orders/{id}] 200"},
		{"/stream", "streamed", "GET /stream [] 200"},
		{"/slow", "late", "GET /slow [] 408"},
		{"/reset/Zk3vQ9xW2mB7rT5y", "no", "GET /reset/[redacted] [] 502 postgres://db is down"},
	}
	for _, c := range cases {
		if body := get(c.path); body != c.body {
			t.Errorf("%s gave %q", c.path, body)
		}
	}
	requests := r.Wait(len(cases), "Request") // read only now, when fasthttp has used its buffers again
	for i, c := range cases {
		if got := outcome(requests[i]); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
	first := requests[0]
	if got := fmt.Sprint(first.Fields["bytes"], first.Fields["requestBytes"], first.Fields["query"], first.Fields["traceparent"]); got != "5 0"+traceparent {
		t.Errorf("got %s", got)
	}
	if logs := r.Wait(1, "Log"); logs[0].Activity != first.Activity {
		t.Errorf("the log belongs to %d, not to %d", logs[0].Activity, first.Activity)
	}
}

func TestOptions(t *testing.T) {
	r := diagtest.Record(t, "go.http")
	serveHandler(t, diagfasthttp.Middleware(func(*fasthttp.RequestCtx) {}, diag.RecordQuery(), diag.RecordHeaders("x-tenant")))("/?page=2")
	if f := r.Wait(1, "Request")[0].Fields; f["query"] != "page=2" || f["headers"] != "X-Tenant: acme" || f["traceparent"] != traceparent {
		t.Errorf("got %v", f)
	}
}

func TestNobodyListeningCostsNoAllocation(t *testing.T) {
	handler, ctx := diagfasthttp.Middleware(func(*fasthttp.RequestCtx) {}), new(fasthttp.RequestCtx)
	if n := testing.AllocsPerRun(100, func() { handler(ctx) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// order is the handler of both versions of fiber. It logs with each of the contexts that they offer.
func order(id string, notFound error, contexts ...context.Context) error {
	switch id {
	case "absent":
		return notFound
	case "broken":
		return errors.New("the stock is unknown")
	case "fatal":
		panic("out of range")
	}
	for _, ctx := range contexts {
		logger.InfoContext(ctx, "found")
	}
	return nil
}

func TestFiber(t *testing.T) {
	v3 := fiber.New()
	diagfiber.Use(v3)
	v3.Use(recover3.New())
	v3.Group("/orders", func(c fiber.Ctx) error { return c.Next() }).Get("/:id", func(c fiber.Ctx) error {
		return order(c.Params("id"), fiber.ErrNotFound, c, c.Context())
	})
	v2 := fiber2.New(fiber2.Config{DisableStartupMessage: true})
	diagfiber2.Use(v2)
	v2.Use(recover2.New())
	v2.Group("/orders", func(c *fiber2.Ctx) error { return c.Next() }).Get("/:id", func(c *fiber2.Ctx) error {
		return order(c.Params("id"), fiber2.ErrNotFound, c.Context(), c.UserContext())
	})
	for name, run := range map[string]func(net.Listener) error{
		"v3": func(l net.Listener) error { return v3.Listener(l, fiber.ListenConfig{DisableStartupMessage: true}) },
		"v2": v2.Listener,
	} {
		t.Run(name, func(t *testing.T) {
			get, r := serve(t, run), diagtest.Record(t, "go.http,go.log")
			for i, want := range []string{
				"GET /orders/7 [/orders/:id] 200",
				"GET /orders/absent [/orders/:id] 404",
				"GET /orders/broken [/orders/:id] 500 the stock is unknown",
				"GET /orders/fatal [/orders/:id] 500 out of range",
				"GET /orders/7/nothing [] 404",
				"GET /nothing [] 404",
			} {
				get(strings.Fields(want)[1])
				if got := outcome(r.Wait(i+1, "Request")[i]); got != want {
					t.Errorf("got %q, want %q", got, want)
				}
			}
			for _, line := range r.Wait(2, "Log") {
				if line.Activity != r.Events("Request")[0].Activity {
					t.Errorf("a log belongs to %d", line.Activity)
				}
			}
		})
	}
}

func waitForStock(entered chan<- struct{}, stock *sync.Mutex) {
	entered <- struct{}{}
	stock.Lock()
	defer stock.Unlock()
}

func TestARequestThatHungBeforeAnyoneListenedIsNamed(t *testing.T) {
	var stock sync.Mutex
	stock.Lock()
	defer stock.Unlock()
	entered := make(chan struct{})
	go serveHandler(t, diagfasthttp.Middleware(func(*fasthttp.RequestCtx) { waitForStock(entered, &stock) }))("/")
	<-entered

	d, err := diag.New(diag.WithAuthorizer(func(*http.Request) error { return nil }))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	for deadline := time.Now().Add(30 * time.Second); ; {
		w := httptest.NewRecorder()
		d.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/diagnose?seconds=2", nil))
		answer := strings.Join(strings.Fields(w.Body.String()), " ")
		if strings.Contains(answer, "1 request") && strings.Contains(answer, "waitForStock") {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(answer)
		}
	}
}

func BenchmarkRecording(b *testing.B) {
	diagtest.Record(b, "go.http:::slowerThan=1h")
	handler, ctx := diagfasthttp.Middleware(func(*fasthttp.RequestCtx) {}), new(fasthttp.RequestCtx)
	ctx.Request.SetRequestURI("http://shop/orders/7")
	b.ReportAllocs()
	for b.Loop() {
		handler(ctx)
		ctx.ResetUserValues()
	}
}
