package gohttp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

// overBothProtocols runs test with a way to start a TLS server of each protocol.
func overBothProtocols(t *testing.T, test func(t *testing.T, serve func(http.Handler) *httptest.Server, proto string)) {
	for _, proto := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(proto, func(t *testing.T) {
			test(t, func(h http.Handler) *httptest.Server {
				s := httptest.NewUnstartedServer(h)
				s.EnableHTTP2 = proto == "HTTP/2.0"
				s.StartTLS()
				t.Cleanup(s.Close)
				return s
			}, proto)
		})
	}
}

func newRequest(ctx context.Context, method, url string, body io.Reader) *http.Request {
	req := httptest.NewRequestWithContext(ctx, method, url, body)
	req.RequestURI = ""
	return req
}

// fetch returns the body of the response.
func fetch(t *testing.T, c *http.Client, req *http.Request) string {
	t.Helper()
	resp, err := c.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func serveOnce(h http.Handler, target string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, target, nil)
	h.ServeHTTP(httptest.NewRecorder(), r)
	return r
}

func wantFields(t *testing.T, e diagtest.Event, want map[string]any) {
	t.Helper()
	for name, value := range want {
		if got := e.Fields[name]; fmt.Sprint(got) != fmt.Sprint(value) {
			t.Errorf("%s is %v, want %v", name, got, value)
		}
	}
}

func TestRequestEvent(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, serve func(http.Handler) *httptest.Server, proto string) {
		rec := diagtest.Record(t, "go.http")
		mux := http.NewServeMux()
		mux.HandleFunc("POST /orders/{id}", func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(2 * time.Millisecond)
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusCreated)
			_, _ = fmt.Fprint(w, activity.ID(r.Context()))
			_, _ = io.WriteString(w, " "+r.PathValue("id"))
			_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader(" done"))
		})
		s := serve(Middleware(mux, Options{}))
		req := newRequest(t.Context(), http.MethodPost, s.URL+"/orders/7?key=secret", strings.NewReader("secret"))
		req.Header.Set("Traceparent", parent)
		req.Header.Set("Authorization", "secret")
		body := fetch(t, s.Client(), req)

		e := rec.Wait(1)[0]
		wantFields(t, e, map[string]any{
			"method": "POST", "route": "/orders/{id}", "path": "/orders/7", "status": 201,
			"bytes": len(body), "requestBytes": 6, "proto": proto, "traceparent": parent,
		})
		if body != fmt.Sprint(e.Activity, " 7 done") || e.Duration < 2*time.Millisecond || strings.Contains(fmt.Sprint(e), "secret") {
			t.Errorf("body %q, event %+v", body, e)
		}
	})
}

func TestOptIns(t *testing.T) {
	rec := diagtest.Record(t, "go.http")
	r := httptest.NewRequest(http.MethodGet, "/"+strings.Repeat("é", 20000)+"?q=1", nil)
	r.Header = http.Header{"X-Tenant": {"a", "b"}, "Cookie": {"secret"}}
	Middleware(http.NotFoundHandler(), Options{Query: true, Headers: []string{"X-Tenant"}}).ServeHTTP(httptest.NewRecorder(), r)
	wantFields(t, rec.Events()[0], map[string]any{
		"query": "q=1", "headers": "X-Tenant: a\nX-Tenant: b", "status": 404, "route": "", "path": "/" + strings.Repeat("é", 511) + "…",
	})
}

func TestOffPassesStraightThrough(t *testing.T) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	h := Middleware(http.HandlerFunc(func(gotW http.ResponseWriter, gotR *http.Request) {
		if gotW != http.ResponseWriter(w) || gotR != r {
			t.Error("the handler got a wrapper")
		}
	}), Options{})
	diagtest.Record(t, "go.http").Stop()
	if n := testing.AllocsPerRun(100, func() { h.ServeHTTP(w, r) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func abilities(w http.ResponseWriter) string {
	_, flushes := w.(http.Flusher)
	_, hijacks := w.(http.Hijacker)
	_, pushes := w.(http.Pusher)
	deadline := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute))
	return fmt.Sprint(flushes, hijacks, pushes, deadline)
}

func TestWriterClaimsWhatItsConnectionCan(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, serve func(http.Handler) *httptest.Server, _ string) {
		rec := diagtest.Record(t, "go.http")
		seen := make(chan struct{})
		s := serve(http.HandlerFunc(func(outer http.ResponseWriter, r *http.Request) {
			for _, outer := range []http.ResponseWriter{outer, struct{ http.ResponseWriter }{outer}} {
				Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					if abilities(w) != abilities(outer) {
						t.Errorf("%T can %s, but %T can %s", w, abilities(w), outer, abilities(outer))
					}
					if f, ok := w.(http.Flusher); ok {
						f.Flush()
						<-seen
					}
				}), Options{}).ServeHTTP(outer, r)
			}
		}))
		resp, err := s.Client().Do(newRequest(t.Context(), http.MethodGet, s.URL, nil))
		close(seen)
		if err != nil {
			t.Fatal(err)
		}
		wantFields(t, rec.Wait(2)[0], map[string]any{"status": 200})
		_ = resp.Body.Close()
	})
}

// gorilla/websocket#871: a wrapped writer broke upgrades.
func TestUpgradeThroughBothWrappers(t *testing.T) {
	rec := diagtest.Record(t, "go.http")
	s := httptest.NewServer(Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, rw, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.CopyN(conn, rw, 4)
		_ = conn.Close()
	}), Options{}))
	defer s.Close()
	req := newRequest(t.Context(), http.MethodGet, s.URL, nil)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	resp, err := Transport(s.Client().Transport, Options{}).RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	_, _ = io.WriteString(resp.Body.(io.Writer), "ping")
	if echo, _ := io.ReadAll(resp.Body); string(echo) != "ping" {
		t.Errorf("echo: %q", echo)
	}
	for _, e := range rec.Wait(2) {
		wantFields(t, e, map[string]any{"status": 101})
	}
}

func TestPanicIsRecordedAndPassedOn(t *testing.T) {
	rec := diagtest.Record(t, "go.http")
	value := fmt.Errorf("cannot get %q", "https://bank/pay?key=secret")
	_, _, errorsBefore := activity.Totals()
	defer func() {
		if got := recover(); got != any(value) || !bytes.Contains(debug.Stack(), []byte("gohttp.panicWith")) {
			t.Errorf("recovered %v at\n%s", got, debug.Stack())
		}
		e := rec.Events()[0]
		wantFields(t, e, map[string]any{"status": 500})
		if _, _, errors := activity.Totals(); e.Failure != `panic: cannot get "https://bank/pay"` || errors != errorsBefore+1 || activity.CountInFlight() != 0 {
			t.Errorf("failure %q, %d errors, %d in flight", e.Failure, errors-errorsBefore, activity.CountInFlight())
		}
	}()
	serveOnce(Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panicWith(value) }), Options{}), "/")
}

func panicWith(v any) { panic(v) }

// hide is middleware that keeps the router, and the pattern it sets, out of sight.
func hide(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(w, r.WithContext(r.Context())) })
}

func TestRouteIsKnownWhileTheHandlerRuns(t *testing.T) {
	var label, listed string
	leaf := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		label, _ = pprof.Label(r.Context(), "route")
		listed = activity.InFlight()[0].Route
	})
	wrap := func(h http.Handler) http.Handler { return Middleware(h, Options{}) }
	mux := func(pattern string, h http.Handler) *http.ServeMux {
		m := http.NewServeMux()
		m.Handle(pattern, h)
		return m
	}
	router := func(use ...func(http.Handler) http.Handler) http.Handler {
		r := chi.NewRouter()
		r.Use(use...)
		r.Route("/shop", func(r chi.Router) { r.Get("/{id}", leaf) })
		return r
	}
	plain := mux("GET  /shop/{id}", leaf)
	for name, build := range map[string]func(t *testing.T) http.Handler{
		"round a ServeMux":  func(*testing.T) http.Handler { return wrap(plain) },
		"round nested ones": func(*testing.T) http.Handler { return wrap(mux("/shop/", plain)) },
		"inside a ServeMux": func(*testing.T) http.Handler { return mux("GET /shop/{id}", wrap(leaf)) },
		"round chi":         func(*testing.T) http.Handler { return wrap(router(hide)) },
		"used by chi":       func(*testing.T) http.Handler { return router(wrap, hide) },
		"twice":             func(*testing.T) http.Handler { return wrap(hide(router(wrap))) },
		"twice, round one":  func(*testing.T) http.Handler { return wrap(hide(wrap(plain))) },
		"chi in a ServeMux": func(*testing.T) http.Handler { return wrap(mux("/shop/", router())) },
		"twice, in a subtree": func(*testing.T) http.Handler {
			return wrap(mux("/shop/", hide(wrap(plain))))
		},
		"over a chi subrouter that copies": func(*testing.T) http.Handler {
			r := chi.NewRouter()
			r.Use(wrap)
			r.Route("/shop", func(r chi.Router) {
				r.Use(hide)
				r.Get("/{id}", leaf)
			})
			return r
		},
		"mounted on it": func(t *testing.T) http.Handler {
			t.Cleanup(AddRouter(mux("/", leaf)))
			t.Cleanup(AddRouter(plain))
			return wrap(hide(plain))
		},
		"told the route": func(*testing.T) http.Handler {
			return wrap(mux("/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				activity.SetRoute(r.Context(), "/shop/{id}")
				leaf(w, r)
			})))
		},
	} {
		t.Run(name, func(t *testing.T) {
			const want = "/shop/{id}"
			label, listed = "", ""
			stopSampler := activity.Watch(activity.Routes)
			defer stopSampler()
			h := build(t)
			serveOnce(h, "/shop/7")
			if label != want || listed != want {
				t.Errorf("with only a sampler on, the label is %q and the listed route %q", label, listed)
			}
			rec := diagtest.Record(t, "go.http")
			serveOnce(h, "/shop/7")
			stopSampler()
			listed = ""
			serveOnce(h, "/shop/7")
			if e := rec.Events(); len(e) != 2 || e[0].Fields["route"] != want || e[1].Fields["route"] != want || listed != want {
				t.Errorf("with the sampler and then without, got %+v; the listed route is %q", e, listed)
			}
		})
	}
}

func TestPatternReachesUsAndOuterMiddleware(t *testing.T) {
	rec := diagtest.Record(t, "go.http")
	mux := http.NewServeMux()
	mux.HandleFunc("GET /a/{b}", func(http.ResponseWriter, *http.Request) {})
	if r := serveOnce(Middleware(http.HandlerFunc(mux.ServeHTTP), Options{}), "/a/1"); r.Pattern != "GET /a/{b}" {
		t.Errorf("outer middleware sees %q", r.Pattern)
	}
	wantFields(t, rec.Events()[0], map[string]any{"route": "/a/{b}"})
}

func TestFormReachesOuterMiddleware(t *testing.T) {
	diagtest.Record(t, "go.http")
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("sku=hat"))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _ = r.ParseForm() }), Options{}).ServeHTTP(httptest.NewRecorder(), r)
	if r.FormValue("sku") != "hat" || r.PostFormValue("sku") != "hat" {
		t.Errorf("outer middleware sees %v and %v", r.Form, r.PostForm)
	}
}

func TestHeadSendsNoBytes(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, serve func(http.Handler) *httptest.Server, _ string) {
		rec := diagtest.Record(t, "go.http")
		s := serve(Middleware(http.NotFoundHandler(), Options{}))
		body := fetch(t, s.Client(), newRequest(t.Context(), http.MethodHead, s.URL, nil))
		wantFields(t, rec.Wait(1)[0], map[string]any{"status": 404, "bytes": len(body)})
	})
}

// The server deletes only the files of the form on its own request.
func TestUploadsAreStillDeleted(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	diagtest.Record(t, "go.http")
	s := httptest.NewServer(Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.ParseMultipartForm(1))
	}), Options{}))
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, _ := form.CreateFormFile("f", "f")
	_, _ = file.Write(make([]byte, 1000))
	_ = form.Close()
	req := newRequest(t.Context(), http.MethodPost, s.URL, &body)
	req.Header.Set("Content-Type", form.FormDataContentType())
	answer := fetch(t, s.Client(), req)
	s.Close()
	if left, _ := os.ReadDir(dir); answer != "<nil>" || len(left) != 0 {
		t.Errorf("parsing gave %s, and left %v", answer, left)
	}
}

func TestExcludedRequestLeavesNoTrace(t *testing.T) {
	rec := diagtest.Record(t, "go.http")
	serveOnce(Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		activity.Exclude(r.Context())
		if list := activity.InFlight(); len(list) != 0 {
			t.Errorf("in flight: %+v", list)
		}
	}), Options{}), "/debug/diag/")
	if e := rec.Events(); len(e) != 0 {
		t.Errorf("got %+v", e)
	}
}

// dotnet/dotnet-monitor#2370: one session changed another's filter.
func TestSlowerThanIsEachSessionsOwn(t *testing.T) {
	diagtest.Record(t, "go.http:::slowerThan=1h").Stop() // its slot is used again
	all := diagtest.Record(t, "go.http")
	slow, none := diagtest.Record(t, "go.http:::slowerThan=5ms"), diagtest.Record(t, "go.http:::slowerThan=1h")
	h := Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			time.Sleep(6 * time.Millisecond)
		}
	}), Options{})
	serveOnce(h, "/slow")
	serveOnce(h, "/fast")
	want := 1
	if e := all.Wait(2); e[1].Duration > 5*time.Millisecond { // on a loaded machine
		want++
	}
	if len(slow.Events()) != want || len(none.Events()) != 0 {
		t.Errorf("over 5ms: %+v; over 1h: %+v", slow.Events(), none.Events())
	}
}

func FuzzTraceparent(f *testing.F) {
	for value, want := range map[string]string{
		parent:                              parent,
		"01" + parent[2:] + "-more":         "01" + parent[2:],
		parent + "-more":                    "",
		"ff" + parent[2:]:                   "",
		strings.ToUpper(parent):             "",
		parent[:54]:                         "",
		parent[:36] + "0000000000000000-01": "",
	} {
		if got := traceparent(http.Header{"Traceparent": {value}}); got != want {
			f.Errorf("traceparent(%q) = %q, want %q", value, got, want)
		}
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		got := traceparent(http.Header{"Traceparent": {value}})
		if got != "" && (len(got) != len(parent) || strings.Trim(got, "0123456789abcdef-") != "") {
			t.Errorf("traceparent(%q) = %q", value, got)
		}
	})
}
