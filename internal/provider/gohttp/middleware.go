package gohttp

import (
	"io"
	"net/http"
	"runtime"
	"slices"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

type requestFields struct {
	Method       string `diag:"method"`
	Route        string `diag:"route"`
	Path         string `diag:"path"`
	Status       int32  `diag:"status"`
	Bytes        int64  `diag:"bytes"`
	RequestBytes int64  `diag:"requestBytes"`
	Proto        string `diag:"proto"`
	Traceparent  string `diag:"traceparent"`
	Query        string `diag:"query"`
	Headers      string `diag:"headers"`
	Stream       bool   `diag:"stream"`
}

var requestEvent = eventpipe.NewBuiltinEvent[requestFields](provider, "Request", eventpipe.Options{}, pipe.Meaning{Role: event.RoleRequest})

// Middleware returns a handler that records the requests that next serves.
func Middleware(next http.Handler, o Options) http.Handler {
	if next == nil {
		next = http.DefaultServeMux // as http.Server takes it
	}
	return &middleware{next, newDispatcher(next), o}
}

type middleware struct {
	next       http.Handler
	dispatcher *dispatcher
	Options
}

// exchange is all that a request needs, in one allocation.
type exchange struct {
	activity activity.Activity
	response
	request http.Request // the caller's, with the activity as its context
	values  [1]string    // room for those of its wildcards
}

// notes is the rest, which stays on the stack.
type notes struct {
	returned bool
	// Read at the start, since the handler may hand the header to another goroutine.
	headers string
	// What the handler was given.
	body    io.ReadCloser
	pattern string
}

func (m *middleware) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if activity.Needs() == 0 || r.URL == nil {
		m.next.ServeHTTP(w, r)
		return
	}
	if outer := activity.Serving(r.Context()); outer != nil && outer.IsHTTP() {
		// Another Middleware records this request, but may not see the router.
		if known, explicit := outer.Route(); known == "" || !explicit && isSubtree(known) {
			if route := findRoute(m.next, r); route != "" && route != known {
				activity.SetRoute(r.Context(), route)
			}
		}
		m.next.ServeHTTP(w, r)
		return
	}

	n := notes{headers: m.headers(r.Header)}
	x := new(exchange)
	x.ResponseWriter = w
	x.copyRequest(r)
	next, route := m.dispatcher.dispatch(x)
	if next == nil {
		next, route = m.next, findRoute(m.next, r)
	}
	n.body, n.pattern = x.request.Body, x.request.Pattern
	x.activity.ServedBy(serverOf(r))
	requestEvent.Begin(r.Context(), pipe.Key{}, &x.activity, &activity.Name{
		Kind: activity.Request, Route: route, Method: r.Method, Path: r.URL.Path,
		Traceparent: traceparent(r.Header), Nested: true, WholePath: m.WholePaths,
	})
	defer func() {
		// Panicking again from here leaves the first panic's frames on the stack.
		v := recover()
		m.finish(x, &n, r, v)
		if v != nil {
			panic(v)
		}
	}()
	x.activity.Run(func() { next.ServeHTTP(x.writer(), &x.request) })
	n.returned = true
}

func (m *middleware) finish(x *exchange, n *notes, r *http.Request, panicked any) {
	taken := routeTaken(&x.request, n.pattern)
	fields := requestFields{Method: clip(r.Method), RequestBytes: r.ContentLength, Proto: r.Proto, Query: m.query(r.URL), Headers: n.headers}
	x.handBack(r, n.body)

	// ReverseProxy aborts when its client hangs up, and net/http calls that no error.
	crashed := !n.returned && panicked != any(http.ErrAbortHandler)
	fields.Status = int32(x.status)
	switch {
	case x.status != 0 || x.hijacked:
	case crashed:
		fields.Status = http.StatusInternalServerError
	case n.returned && m.isOutermost(r):
		fields.Status = http.StatusOK // nobody is left to write another
	}
	e, ours := x.activity.End(crashed || fields.Status >= 500)
	if !ours || !requestEvent.Enabled() {
		return
	}
	extra := x.activity.Extra(e)
	fields.Route = finalRoute(&x.activity, taken)
	path := x.activity.PathOn(fields.Route)
	if crashed && panicked != nil {
		extra.Failure = "panic: " + failure(panicked, r.URL, path)
		extra.Stack = callers() // the frames that panicked are still there
	} else if crashed {
		extra.Failure = "the handler called runtime.Goexit"
	} else if err := x.activity.HandlerError(); err != nil && fields.Status >= 500 {
		extra.Failure = failure(err, r.URL, path) // and no stack: the framework wrote the status
	} else if x.failedAt != nil {
		extra.Stack = *x.failedAt
	}
	if fields.Method != http.MethodHead { // the server accepts a body, and sends none
		fields.Bytes = x.bytes
	}
	fields.Path, fields.Traceparent, fields.Stream = clip(path), x.activity.Traceparent(), e.Stream
	requestEvent.EmitEnd(pipe.Key{}, fields, &extra, x.activity.RequestCanceled(crashed || fields.Status >= 500))
}

// callers returns the stack from its caller on.
func callers() []uintptr {
	var room [pipe.MaxFrames]uintptr
	return slices.Clone(room[:runtime.Callers(2, room[:])])
}

// isOutermost reports whether r came to m straight from the server, or through
// nothing but its ServeMux.
func (m *middleware) isOutermost(r *http.Request) bool {
	server, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	if server == nil {
		return false
	}
	h := server.Handler
	if h == nil {
		h = http.DefaultServeMux
	}
	if mux, ok := h.(*http.ServeMux); ok {
		h, _ = mux.Handler(r)
	}
	outermost, _ := h.(*middleware)
	return outermost == m
}

// traceparent returns the request's W3C trace context, or "" unless it is valid.
func traceparent(h http.Header) string {
	if values := h["Traceparent"]; len(values) == 1 {
		return event.ValidTraceparent(values[0])
	}
	return ""
}
