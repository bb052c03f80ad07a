package analysis_test

import (
	"context"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// These tests are of the path from a real process to the model. Those of what the model
// and the rules make of it need no server, and are in package rules.

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // they sleep more than they run
	os.Exit(m.Run())
}

// ranAlone is t.Parallel for a test that needs a process to itself, as for its execution
// trace. It runs the test in a child, and reports false there.
func ranAlone(t *testing.T) bool {
	const variable = "ANALYSIS_TEST_ALONE"
	if os.Getenv(variable) != "" {
		return false
	}
	t.Parallel()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=2m", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"=1")
	if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("%v\n%s", err, out)
	}
	return true
}

// rig is a real server with diagpipe mounted, and a client for it.
type rig struct {
	*testing.T
	mux     *http.ServeMux
	server  *httptest.Server
	session string
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, mux: http.NewServeMux()}
	d := diag.Mount(r.mux, diag.WithAuthorizer(func(*http.Request) error { return nil }))
	r.server = httptest.NewServer(diag.Middleware(r.mux))
	r.server.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = 64
	t.Cleanup(func() {
		_ = d.Close()
		r.server.Close()
	})
	return r
}

// handle serves a path. The handler is given the request's id, which is also its answer.
func (r *rig) handle(path string, fn func(ctx context.Context, id uint64)) {
	r.mux.HandleFunc("GET "+path, func(w http.ResponseWriter, req *http.Request) {
		id := activity.ID(req.Context())
		fn(req.Context(), id)
		_, _ = io.WriteString(w, strconv.FormatUint(id, 10))
	})
}

func (r *rig) do(method, path string) (int, string) {
	req, err := http.NewRequestWithContext(context.Background(), method, r.server.URL+path, nil)
	if err != nil {
		r.Error(err)
		return 0, ""
	}
	resp, err := r.server.Client().Do(req)
	if err != nil {
		r.Error(err)
		return 0, ""
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		r.Error(err)
	}
	return resp.StatusCode, string(body)
}

// hit requests a path, and returns the request's id.
func (r *rig) hit(path string) uint64 {
	_, body := r.do(http.MethodGet, path)
	id, err := strconv.ParseUint(body, 10, 64)
	if err != nil {
		r.Errorf("GET %s answered %q", path, body)
	}
	return id
}

// background requests a path, and returns a function that waits for its id.
func (r *rig) background(path string) func() uint64 {
	done := make(chan uint64, 1)
	go func() { done <- r.hit(path) }()
	return func() uint64 { return <-done }
}

// load makes requests from many clients at once.
func (r *rig) load(clients, each int, path func(client int) string) {
	var wg sync.WaitGroup
	for client := range clients {
		wg.Go(func() {
			for range each {
				r.hit(path(client))
			}
		})
	}
	wg.Wait()
}

func (r *rig) ask(method, path string) string {
	r.Helper()
	status, body := r.do(method, "/debug/diag"+path)
	if status/100 != 2 {
		r.Fatalf("%s %s: %d %s", method, path, status, body)
	}
	return body
}

func decode[T any](r *rig, body string) *T {
	r.Helper()
	v := new(T)
	if err := json.Unmarshal([]byte(body), v); err != nil {
		r.Fatalf("%v in %s", err, body)
	}
	return v
}

func (r *rig) record(providers string) {
	r.Helper()
	r.session = "/sessions/" + decode[struct{ ID string }](r, r.ask(http.MethodPost, "/sessions?providers="+providers)).ID
}

func (r *rig) get(path string) string {
	r.Helper()
	return r.ask(http.MethodGet, r.session+path)
}

func (r *rig) text(id uint64) string {
	r.Helper()
	return r.get("/requests/" + strconv.FormatUint(id, 10) + "?format=text")
}

// explain asks about one request, and checks what must hold for every answer.
func (r *rig) explain(id uint64) *render.Explanation {
	r.Helper()
	e := decode[render.Explanation](r, r.get("/requests/"+strconv.FormatUint(id, 10)))
	checkSound(r.T, e)
	if testing.Verbose() {
		r.Log("\n" + r.text(id))
	}
	return e
}

func checkSound(t *testing.T, e *render.Explanation) {
	t.Helper()
	var sum time.Duration
	for _, part := range e.Time {
		sum += part.Duration
	}
	if sum != e.Request.Duration {
		t.Errorf("the parts of #%d add up to %v, and it took %v", e.Request.ID, sum, e.Request.Duration)
	}
	if e.Cause.Guess && e.Cause.Culprit != nil {
		t.Errorf("a guess names a culprit: %s", e.Cause.Summary)
	}
}

// blames reports whether the culprit is a function of this name, in the given request unless that is 0.
func blames(e *render.Explanation, fn string, request uint64) bool {
	c := e.Cause.Culprit
	return c != nil && strings.HasSuffix(c.Func, "."+fn) && (request == 0 || c.Request != nil && c.Request.ID == request)
}

func timeOf(e *render.Explanation, kind model.Kind) time.Duration {
	for _, part := range e.Time {
		if part.Kind == kind {
			return part.Duration
		}
	}
	return 0
}

func (r *rig) wantText(text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// eventually waits for a condition that other goroutines will bring about.
func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
