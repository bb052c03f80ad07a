package diag_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

// letIn lets a test call its own process, which the rule for a server with no credentials refuses.
var letIn = diag.WithAuthorizer(func(*http.Request) error { return nil })

// site is a host on a real socket.
type site struct {
	t *testing.T
	*httptest.Server
	token string
}

func serveSite(t *testing.T, handler http.Handler, d *diag.Server) *site {
	s := &site{t: t, Server: httptest.NewServer(handler)}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
		s.Close()
	})
	return s
}

// expect makes a request, checks its status and a phrase of its body, and returns its Location.
func (s *site) expect(method, path string, status int, phrase string) (location string) {
	s.t.Helper()
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	if s.token != "" {
		r.SetBasicAuth("", s.token)
	}
	response, err := s.Client().Do(r)
	if err != nil {
		s.t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != status || !strings.Contains(string(body), phrase) {
		s.t.Fatalf("%s %s: got %d %.300s; want %d with %q", method, path, response.StatusCode, body, status, phrase)
	}
	if u, err := response.Location(); err == nil {
		return u.Path
	}
	return ""
}

// expectServerAt runs the main job against the server below prefix.
func (s *site) expectServerAt(prefix string) {
	s.t.Helper()
	s.expect("GET", prefix, 200, "<html")
	s.expect("GET", prefix+"/", 200, "<html")
	s.expect("HEAD", prefix+"/info", 200, "")
	session := s.expect("POST", prefix+"/sessions?providers=go.runtime", 201, "running")
	if !strings.HasPrefix(session, prefix+"/sessions/") {
		s.t.Fatalf("Location leads to %s", session)
	}
	s.expect("POST", session+"/stop", 200, "stopped")
	s.expect("GET", session+"/events/", 200, `"End"`)
	s.expect("DELETE", session, 204, "")
}

func newServer(t *testing.T, opts ...diag.Option) *diag.Server {
	t.Helper()
	d, err := diag.New(append(opts, letIn)...)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func serveHome(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "home") }

// golang/go#69951: a debug route clashed with "GET /".
func TestMountBesideTheHostsRoot(t *testing.T) {
	for _, pattern := range []string{"GET /", "/", "GET /{rest...}", "POST /"} {
		for _, hostFirst := range []bool{true, false} {
			mux := http.NewServeMux()
			if hostFirst {
				mux.HandleFunc(pattern, serveHome)
			}
			s := serveSite(t, mux, diag.Mount(mux, letIn))
			if !hostFirst {
				mux.HandleFunc(pattern, serveHome)
			}
			s.expectServerAt("/debug/diag")
			if pattern != "POST /" {
				s.expect("GET", "/debug/diagram", 200, "home")
			}
		}
	}
}

func TestMountBesideWildcards(t *testing.T) {
	for _, c := range []struct {
		patterns  []string
		home      string
		onlyLocal bool
	}{
		{[]string{"/{owner}/{repo}", "GET /{owner}/{repo}/issues", "POST /{owner}/{repo}/issues/{id}"}, "/golang/go/issues", false},
		{[]string{"GET /{year}/{month}/{day}/{slug}", "/{a}/{b}/{c}"}, "/2026/01/02/bread", false},
		{[]string{"GET /{bucket}/{key...}", "HEAD /{bucket}/{key...}", "HEAD /{bucket}"}, "/photos/a/b", true},
		{[]string{"GET /", "HEAD /"}, "/about", true},
	} {
		mux := http.NewServeMux()
		for _, pattern := range c.patterns {
			mux.HandleFunc(pattern, serveHome)
		}
		s := serveSite(t, mux, diag.Mount(mux, letIn))
		s.expectServerAt("/debug/diag")
		s.expect("GET", "/debug/diag/js/main.js", 200, "import")
		s.expect("GET", "/debug/diag/pprof/", 200, "goroutine")
		s.expect("GET", c.home, 200, "home")
		for host, want := range map[string]bool{"shop.example": !c.onlyLocal, "localhost:8080": true, "[::1]:8080": true} {
			if _, pattern := mux.Handler(httptest.NewRequest("GET", "http://"+host+"/debug/diag/sessions/1", nil)); strings.Contains(pattern, "/debug/diag") != want {
				t.Errorf("beside %q, a request for %s goes to %q", c.patterns, host, pattern)
			}
		}
	}
}

func TestMountOnTheServeMuxOfGo121(t *testing.T) {
	const setting = "httpmuxgo121=1"
	if os.Getenv("GODEBUG") != setting { // net/http reads it once, as the process starts
		again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "GODEBUG="+setting)
		if out, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	for _, prefix := range []string{"/debug/diag", ""} {
		mux := http.NewServeMux()
		mux.HandleFunc("/orders/", serveHome)
		s := serveSite(t, diag.Middleware(mux), diag.Mount(mux, letIn, diag.WithPrefix(prefix)))
		s.expectServerAt(prefix)
		s.expect("PUT", prefix+"/info", 405, "use GET")
		session := s.expect("POST", prefix+"/sessions?providers=go.http", 201, "running")
		s.expect("GET", "/orders/7", 200, "home")
		s.expect("POST", session+"/stop", 200, "stopped")
		s.expect("GET", session+"/events", 200, `"route":"/orders/"`)
	}
}

// otherMux is neither a ServeMux nor a chi router.
type otherMux struct {
	*http.ServeMux
	patterns []string
}

func (m *otherMux) Handle(pattern string, h http.Handler) {
	m.patterns = append(m.patterns, pattern)
	m.ServeMux.Handle(pattern, h)
}

func TestWaysToMount(t *testing.T) {
	for name, c := range map[string]struct {
		prefix string
		build  func(*testing.T) (http.Handler, *diag.Server)
	}{
		"chi": {"/debug/diag", func(*testing.T) (http.Handler, *diag.Server) {
			r := chi.NewRouter()
			r.Get("/*", serveHome)
			return r, diag.Mount(r, letIn)
		}},
		"chi, nested under a wildcard named as ours is": {"/tenants/7/debug/diag", func(t *testing.T) (_ http.Handler, d *diag.Server) {
			r := chi.NewRouter()
			r.Route("/tenants/{id}", func(r chi.Router) {
				r.Use(func(next http.Handler) http.Handler {
					return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						next.ServeHTTP(w, r)
						if id := chi.URLParam(r, "id") + r.PathValue("id"); id != "77" {
							t.Errorf("the host's wildcard has become %s", id)
						}
					})
				})
				d = diag.Mount(r, letIn)
			})
			return r, d
		}},
		"chi, under a prefix that we were not told": {"/ops", func(t *testing.T) (http.Handler, *diag.Server) {
			r, d := chi.NewRouter(), newServer(t)
			r.Mount("/ops", d)
			return r, d
		}},
		"ServeMux, under a prefix that we were not told": {"/ops", func(t *testing.T) (http.Handler, *diag.Server) {
			mux, d := http.NewServeMux(), newServer(t)
			mux.Handle("/ops/", d)
			return mux, d
		}},
		"ServeMux inside StripPrefix": {"/admin/debug/diag", func(*testing.T) (http.Handler, *diag.Server) {
			mux := http.NewServeMux()
			return http.StripPrefix("/admin", mux), diag.Mount(mux, letIn)
		}},
		"directly inside StripPrefix": {"/ops", func(t *testing.T) (http.Handler, *diag.Server) {
			d := newServer(t)
			return http.StripPrefix("/ops", d), d
		}},
		"WithPrefix": {"/_/ops", func(*testing.T) (http.Handler, *diag.Server) {
			mux := http.NewServeMux()
			return mux, diag.Mount(mux, letIn, diag.WithPrefix("_/ops/"))
		}},
		"WithPrefix at the root": {"", func(*testing.T) (http.Handler, *diag.Server) {
			mux := http.NewServeMux()
			return mux, diag.Mount(mux, letIn, diag.WithPrefix("/"))
		}},
		"a port of its own": {"/debug/diag", func(t *testing.T) (http.Handler, *diag.Server) {
			d := newServer(t)
			return d, d
		}},
		"a port of its own, without the prefix": {"", func(t *testing.T) (http.Handler, *diag.Server) {
			d := newServer(t)
			return d, d
		}},
		"another type of mux": {"/debug/diag", func(t *testing.T) (http.Handler, *diag.Server) {
			mux := &otherMux{ServeMux: http.NewServeMux()}
			d := diag.Mount(mux, letIn)
			if got := strings.Join(mux.patterns, " "); got != "/debug/diag/" {
				t.Errorf("it was given %s", got)
			}
			return mux, d
		}},
	} {
		t.Run(name, func(t *testing.T) {
			handler, d := c.build(t)
			serveSite(t, handler, d).expectServerAt(c.prefix)
		})
	}
}

func TestMountPanicsAsHandleDoes(t *testing.T) {
	taken := http.NewServeMux()
	d := diag.Mount(taken)
	defer func() { _ = d.Close() }()
	for cause, mount := range map[string]func(){
		"conflicts":  func() { diag.Mount(taken) },
		"plain path": func() { diag.Mount(http.NewServeMux(), diag.WithPrefix("/a/{b}")) },
	} {
		func() {
			defer func() {
				if v := recover(); !strings.Contains(fmt.Sprint(v), cause) {
					t.Errorf("got the panic %v, want %q", v, cause)
				}
			}()
			mount()
		}()
	}
}

func captureLog(t *testing.T) *bytes.Buffer {
	var logged bytes.Buffer
	before := log.Writer()
	log.SetOutput(&logged)
	t.Cleanup(func() { log.SetOutput(before) })
	return &logged
}

// golang/go#42834: an import published endpoints.
func TestMountingCostsTheHostNothing(t *testing.T) {
	logged := captureLog(t)
	settings := func() string {
		return fmt.Sprint(runtime.GOMAXPROCS(0), runtime.SetMutexProfileFraction(-1), runtime.MemProfileRate, debug.SetMemoryLimit(-1))
	}
	before, census := settings(), leaktest.Take()
	d := diag.Mount(http.NewServeMux())
	defer func() { _ = d.Close() }()
	if started := census.Wait(0); len(started) > 0 || settings() != before || logged.Len() > 0 {
		t.Errorf("mounting started %v, logged %q, and took the settings from %s to %s", started, logged, before, settings())
	}
	for _, path := range []string{"/", "/debug/diag/", "/debug/pprof/", "/debug/vars", "/debug/requests"} {
		if _, pattern := http.DefaultServeMux.Handler(&http.Request{Method: "GET", URL: &url.URL{Path: path}}); pattern != "" {
			t.Errorf("http.DefaultServeMux has the pattern %s", pattern)
		}
	}
}

func TestCloseLeavesNothing(t *testing.T) {
	leaktest.Check(t)
	mux := http.NewServeMux()
	d := diag.Mount(mux, letIn)
	s := serveSite(t, mux, d)
	s.expect("POST", "/debug/diag/sessions?providers=*", 201, "running")
	if err := errors.Join(d.Close(), d.Close()); err != nil {
		t.Fatal(err)
	}
	s.expect("GET", "/debug/diag/info", 503, "closed")
}

func TestEnvironmentGivesTheDefaults(t *testing.T) {
	t.Setenv("DIAG_TOKEN", "from a file\n")
	t.Setenv("DIAG_MEMORY_LIMIT", "64MB")
	d := newServer(t)
	s := serveSite(t, d, d)
	s.expect("GET", "/info", 401, "token")
	s.token = "from a file"
	s.expect("GET", "/info", 200, `"limit":67108864`)

	t.Setenv("DIAG_MEMORY_LIMIT", "not read at all")
	d = newServer(t, diag.WithToken("option"), diag.WithMemoryLimit(32<<20))
	s = serveSite(t, d, d)
	s.token = "from a file"
	s.expect("GET", "/info", 401, "wrong")
	s.token = "option"
	s.expect("GET", "/info", 200, `"limit":33554432`)

	d = newServer(t, diag.WithToken(""), diag.WithMemoryLimit(32<<20))
	s = serveSite(t, d, d)
	s.token = "from a file"
	s.expect("GET", "/info", 403, "token is empty")
}

func TestBadVariableShutsTheServerAndSaysWhyOnce(t *testing.T) {
	for _, value := range []string{"lots", "256"} {
		t.Setenv("DIAG_MEMORY_LIMIT", value)
		logged := captureLog(t)
		d := newServer(t)
		s := serveSite(t, d, d)
		s.expect("GET", "/info", 503, "DIAG_MEMORY_LIMIT")
		s.expect("POST", "/sessions", 503, value)
		if strings.Count(logged.String(), "DIAG_MEMORY_LIMIT") != 1 {
			t.Errorf("logged %q", logged)
		}
	}
}

func TestMistakenOptions(t *testing.T) {
	for cause, opt := range map[string]diag.Option{
		"counts bytes": diag.WithMemoryLimit(256),
		"given nil":    diag.WithAuthorizer(nil),
	} {
		logged := captureLog(t)
		if _, err := diag.New(opt); err == nil || !strings.Contains(err.Error(), cause) || logged.Len() > 0 {
			t.Errorf("New gives %v and logs %q", err, logged)
		}
		mux := http.NewServeMux()
		serveSite(t, mux, diag.Mount(mux, letIn, opt, diag.WithPrefix("/ops"))).expect("GET", "/ops/info", 503, cause)
		if strings.Count(logged.String(), cause) != 1 {
			t.Errorf("Mount logs %q", logged)
		}
	}
	for _, prefix := range []string{"/a b", "/a/../b", "/a//b", "/a/*", "/a?b"} {
		if _, err := diag.New(diag.WithPrefix(prefix)); err == nil {
			t.Errorf("the prefix %q is taken", prefix)
		}
	}
}

func TestEveryAuthorizerMustPass(t *testing.T) {
	refusing := func(path string) diag.Option {
		return diag.WithAuthorizer(func(r *http.Request) error {
			if r.URL.Path == path {
				return errors.New("no")
			}
			return nil
		})
	}
	d := newServer(t, refusing("/info"), refusing("/providers"))
	s := serveSite(t, d, d)
	s.expect("GET", "/info", 403, "authorizer")
	s.expect("GET", "/providers", 403, "authorizer")
	s.expect("GET", "/sessions", 200, "capacity")
}

func TestWithoutRuntimeProfilerLeavesItToTheHost(t *testing.T) {
	d := newServer(t, diag.WithoutRuntimeProfiler())
	s := serveSite(t, d, d)
	// Where perf events are allowed this samples; either way the profiler stays free.
	response, err := s.Client().Post(s.URL+"/sessions?providers=go.cpu", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	_ = response.Body.Close()
	if err := pprof.StartCPUProfile(io.Discard); err != nil {
		t.Fatalf("after a session that gave %s: %v", response.Status, err)
	}
	pprof.StopCPUProfile()
}
