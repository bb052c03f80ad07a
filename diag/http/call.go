package diaghttp

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/store/session"
	"github.com/diagpipe/diagpipe/internal/terminal"
)

// call is one request, as a handler sees it.
type call struct {
	server *Server
	guard  *guard
	w      *response
	r      *http.Request
	// ctx ends when the client leaves, or when the server will wait no longer.
	ctx    context.Context
	cancel context.CancelCauseFunc

	path       string       // below the prefix, cleaned, with no slash at its end
	host       *http.Server // nil if the request came some other way
	route      *route
	args       map[string]argument
	wantsPprof bool // errors must be in the form that go tool pprof shows
	long       bool // it is counted as a stream
	exporting  bool // beginExport has succeeded
	cleanups   []func()
	done       chan struct{}

	// Close and the host's Shutdown reach these from their own goroutines.
	mu       sync.Mutex
	sessions []*session.Session // those that live as long as this call
	endless  bool               // it follows a session that is not its own
	ending   string             // why it was told to wind down
}

func newCall(s *Server, w http.ResponseWriter, r *http.Request, g *guard, prefix string) *call {
	c := &call{server: s, guard: g, w: newResponse(w, s.timing), r: r, path: localPath(r, prefix), done: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancelCause(r.Context())
	c.host, _ = r.Context().Value(http.ServerContextKey).(*http.Server)

	// A guess, for errors that come before the parameters are read.
	format := r.URL.Query().Get("format")
	c.wantsPprof = strings.EqualFold(format, "pprof") || format == "" && c.path == "/sample" || strings.HasPrefix(c.path, "/pprof/")

	h := w.Header()
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	return c
}

// atEnd has fn run when the handler has returned, before any given earlier.
func (c *call) atEnd(fn func()) { c.cleanups = append(c.cleanups, fn) }

func (c *call) finish() {
	c.cancel(nil)
	for _, fn := range slices.Backward(c.cleanups) {
		_ = fault.Contain("ending a request", fn)
	}
	_ = fault.Contain("ending a response", c.w.finish)
	c.server.leave(c)
	close(c.done)
}

// pathValue returns what stood for {name} in the route's path.
func (c *call) pathValue(name string) string { return c.r.PathValue(name) }

// reply answers with v as JSON, and the status that the route declares.
func (c *call) reply(v any) error {
	c.w.Header().Set("Content-Type", jsonType)
	return c.encode(c.route.successStatus(), v)
}

// replyEmpty answers with no body.
func (c *call) replyEmpty() error {
	c.w.WriteHeader(c.route.successStatus())
	return nil
}

const jsonType = "application/json"

func (c *call) encode(status int, v any) error {
	var body bytes.Buffer
	e := json.NewEncoder(&body)
	// People read these in a terminal, conditions with > and all. No browser takes them for HTML.
	e.SetEscapeHTML(false)
	if err := e.Encode(v); err != nil {
		return err
	}
	return c.send(status, body.Bytes())
}

func (c *call) send(status int, body []byte) error {
	if c.w.isText() {
		body = terminal.Escape(body) // now, so that the length is right
	}
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.w.WriteHeader(status)
	_, err := c.w.Write(body)
	return err
}
