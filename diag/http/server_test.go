package diaghttp

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/store/session"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
	"github.com/diagpipe/diagpipe/web"
)

func withLongGrace(s *Server) { s.timing.grace = patience }

// withShortGrace leaves a stalled client's handler just the time to fill its connection.
func withShortGrace(s *Server) { s.timing.grace = 200 * time.Millisecond }

// golang/go#17721: shutting down ignored WebSockets.
func TestCloseEndsStreamsCleanlyAndLeavesNothing(t *testing.T) {
	leaktest.Check(t)
	h := newHarness(t, withLongGrace)
	path := h.start("") // the default providers, so the sampling thread too
	stream, conn := h.open(path+"/events"), h.webSocket(path+"/events")
	trace := h.open("/trace?providers=Shop&format=ndjson&duration=forever")

	closed := make(chan error)
	go func() { closed <- h.server.Close() }()
	for _, lines := range [][]line{stream.rest(), trace.rest(), readToClose(t, conn, websocket.CloseNormalClosure)} {
		if end := lines[len(lines)-1]; end.Event != "End" || end.Fields.Reason != session.ReasonClosed {
			t.Errorf("a stream ends with %+v", end)
		}
	}
	if err := errors.Join(<-closed, h.server.Close()); err != nil {
		t.Fatal(err)
	}
	if used := h.server.store.Memory().Used; used != 0 || eventpipe.AllowWrite(pipe.Key{}) != 0 {
		t.Errorf("%d bytes or a slot are still in use", used)
	}
	h.post("/sessions", "").want(503, "closed")
}

// stallEveryWay opens one of each kind of request that can block on its client.
func (h *harness) stallEveryWay() {
	session := h.bulkySession()
	h.open(session + "/events")
	h.open(session + "/trace?format=ndjson")
	if !h.host.EnableHTTP2 {
		h.webSocket(session + "/events")
		h.raw("POST /debug/diag/sessions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\nproviders=")
		h.eventually("the server waits for the body", func() bool {
			h.server.mu.Lock()
			defer h.server.mu.Unlock()
			return len(h.server.calls) == 4
		})
	}
}

func TestCloseCutsOffStalledClients(t *testing.T) {
	leaktest.Check(t)
	for _, options := range [][]any{{withShortGrace}, {withShortGrace, withHTTP2}} {
		h := newHarness(t, options...)
		h.stallEveryWay()
		if err := h.server.Close(); err != nil {
			t.Fatal(err)
		}
		if left := len(h.server.calls); left != 0 {
			t.Errorf("Close returned with %d handlers running", left)
		}
	}
}

func (h *harness) shutDown() <-chan error {
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		done <- h.host.Config.Shutdown(ctx)
	}()
	return done
}

// golang/go#17721: an open stream must not hold up Server.Shutdown.
func TestShutdownEndsStreams(t *testing.T) {
	h := newHarness(t, withLongGrace)
	session := h.start("providers=Shop")
	stream, conn := h.open(session+"/events"), h.webSocket(session+"/events")
	trace := h.open("/trace?providers=Shop&format=ndjson&duration=1h")
	orderPlaced.Write(order{ID: 1})
	stream.next()

	done := h.shutDown()
	if lines := trace.rest(); summary(lines) != "1 End" || lines[1].Fields.Reason != reasonShutdown {
		t.Errorf("the trace is not whole: %+v", lines)
	}
	if rest := stream.rest(); len(rest) != 0 {
		t.Errorf("the session goes on, but its stream says %+v", rest)
	}
	readToClose(t, conn, websocket.CloseGoingAway)
	if err := <-done; err != nil {
		t.Fatal(err)
	}

	// Another listener still serves the same server.
	h.host = httptest.NewServer(h.server)
	defer h.host.Close()
	h.url = h.host.URL
	h.get(session).want(200, `"running"`)
	h.get(session+"/events?follow=false").want(200, "OrderPlaced")
}

func TestShutdownCutsOffStalledClients(t *testing.T) {
	h := newHarness(t, withShortGrace)
	h.stallEveryWay()
	if err := <-h.shutDown(); err != nil {
		t.Fatal(err)
	}
	h.wantStreams(0)
}

func withRoutes(routes ...route) func(*Server) {
	return func(s *Server) {
		s.routes = append(s.routes, routes...)
		s.router = newRouter(s.routes)
	}
}

func TestHandlersPanicsStayWithUs(t *testing.T) {
	panicking := func(begin bool) func(*call) error {
		return func(c *call) error {
			cfg, _ := c.sessionConfig("trace")
			if _, err := c.record(cfg); err != nil {
				return err
			}
			if begin {
				_, _ = io.WriteString(c.w, "half a result")
			}
			panic("a bug of ours")
		}
	}
	params := []param{providersParam("Shop")}
	h := newHarness(t,
		withRoutes(route{method: "GET", path: "/early", params: params, handle: panicking(false)}, route{method: "GET", path: "/late", params: params, handle: panicking(true)}),
		func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				defer func() {
					if v := recover(); v != nil {
						t.Errorf("the host saw the panic %v", v)
					}
				}()
				next.ServeHTTP(w, r)
			})
		})
	h.get("/early").want(500, "/info")
	if _, err := io.ReadAll(h.open("/late").body); err == nil {
		t.Error("half a result looks whole")
	}
	h.get("/info").want(200, "a bug of ours")
	h.wantNoSessions()
	h.wantStreams(0)
}

func TestDashboardFiles(t *testing.T) {
	h := newHarness(t)
	files := web.Files(pipe.Key{})
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, name)
		got := h.get("/" + name).want(200)
		if got.body != string(content) || got.header.Get("Content-Type") == "application/octet-stream" {
			t.Errorf("%s is served as %s, with %d of %d bytes", name, got.header.Get("Content-Type"), len(got.body), len(content))
		}
		h.get("/"+name, "If-None-Match", got.header.Get("ETag")).want(304)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	page := h.get("/?utm_source=chat").want(200, "<html")
	if policy := page.header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %s", policy)
	}
	h.get("/js").want(404)
	h.get("/%2e%2e/web.go").want(404)
	h.post("/index.html", "").want(405)
}

// fossasia/visdom#666: a proxy's path prefix broke the page.
func TestBehindAProxyThatChangesThePath(t *testing.T) {
	for public, private := range map[string]string{"/team/a": "", "/tools": "/debug", "": "/debug/diag"} {
		h := newHarness(t, withToken("s3cret"))
		target, _ := url.Parse(h.host.URL + private)
		proxy := httptest.NewServer(http.StripPrefix(public, &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.SetXForwarded()
			r.Out.Header.Set("Authorization", "Bearer s3cret")
		}}))
		t.Cleanup(proxy.Close)
		h.url = proxy.URL + public + strings.TrimPrefix("/debug/diag", private)

		h.get("", "Referer", proxy.URL).want(200, "<html") // by way of the redirect to the slash
		for _, path := range []string{"/sessions", "/sessions/"} {
			var s sessionObject
			created := h.do("POST", path, "providers=Shop", "Origin", proxy.URL).want(201)
			created.json(&s)
			base, _ := url.Parse(h.url + path)
			if location, _ := base.Parse(created.header.Get("Location")); location.String() != h.url+"/sessions/"+s.ID {
				t.Errorf("POST %s points to %s", base, location)
			}
			conn, handshake := h.dial("/sessions/"+s.ID+"/events?follow=false", "Origin", proxy.URL)
			handshake.want(101)
			readToClose(t, conn, websocket.CloseNormalClosure)
		}
	}
}

func TestInfoAndProviders(t *testing.T) {
	type odd struct {
		Lines []struct{ At time.Time }
		Done  chan bool
	}
	eventpipe.NewEvent[odd](eventpipe.NewProvider("Odd"), "Thing", eventpipe.Options{})
	h := newHarness(t)
	h.get("/providers").want(200,
		`{"name":"OrderPlaced","level":"informational","keywords":"0x1","fields":[{"name":"ID","type":"int64"},{"name":"sku","type":"string"}]}`,
		`{"name":"Lines","type":"[]struct","fields":[{"name":"At","type":"time"}]}`, `"omitted":[{"field":"Done"`, `"name":"go.cpu"`, `"name":"hz"`)

	h.bulkySession()
	var info serverInfo
	got := h.get("/info").want(200)
	got.json(&info)
	if info.Process.PID != os.Getpid() || info.Access != "authorizer" || info.Memory.Limit != 256<<20 || info.Memory.Used < 20e6 || info.Limits.Sessions != 64 {
		t.Errorf("got %+v", info)
	}
	if strings.Contains(got.body, "-test.") {
		t.Errorf("/info shows the command line: %s", got.body)
	}
}
