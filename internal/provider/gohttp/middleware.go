package gohttp

import (
	"cmp"
	"fmt"
	"net/http"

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
	m := &middleware{next: next, Options: o}
	if mux, ok := next.(*http.ServeMux); ok {
		m.routeLater = finderFor(mux)
	}
	return m
}

type middleware struct {
	next http.Handler
	// routeLater is set if next leaves its pattern on the request, so that most
	// requests need not be routed twice.
	routeLater activity.RouteFinder
	Options
}

// exchange is all that a request needs, in one allocation. It is kept within 512
// bytes, above which the allocator takes a slower path.
type exchange struct {
	activity activity.Activity
	writer   writer
	request  http.Request // the caller's, with the activity as its context
}

// notes is the rest, which stays on the stack.
type notes struct {
	returned bool
	// Read at the start, since the handler may hand the header to another goroutine.
	headers string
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
	x.writer.ResponseWriter = w
	name := activity.Name{Kind: activity.Request, Method: r.Method, Path: r.URL.Path, Traceparent: traceparent(r.Header), Nested: true}
	if m.routeLater != nil && r.URL.RawPath == "" && activity.RoutesCanWait() {
		x.activity.RouteLater(r.Host, m.routeLater)
	} else {
		name.Route = findRoute(m.next, r)
	}
	requestEvent.Begin(r.Context(), &x.activity, &name)
	x.request = *r.WithContext(&x.activity)
	defer func() {
		// Panicking again from here leaves the first panic's frames on the stack.
		v := recover()
		m.finish(x, &n, r, v)
		if v != nil {
			panic(v)
		}
	}()
	x.activity.Run(func() { m.next.ServeHTTP(x.writer.dressed(), &x.request) })
	n.returned = true
}

func (m *middleware) finish(x *exchange, n *notes, r *http.Request, panicked any) {
	taken := routeTaken(&x.request, r.Pattern)
	handBack(r, &x.request)
	status := cmp.Or(x.writer.status, http.StatusOK)
	if !n.returned {
		status = cmp.Or(x.writer.status, http.StatusInternalServerError)
	}
	if status == http.StatusSwitchingProtocols {
		x.activity.Amend(activity.Name{Stream: true})
	}
	e, ours := x.activity.End(status >= 500 || !n.returned)
	if !ours || !requestEvent.Enabled() {
		return
	}
	extra := x.activity.Extra(e)
	if panicked != nil {
		extra.Failure = failure(fmt.Sprint("panic: ", panicked), r.URL)
	} else if !n.returned {
		extra.Failure = "the handler called runtime.Goexit"
	}
	bytes := x.writer.bytes
	if r.Method == http.MethodHead {
		bytes = 0 // the server accepts a body, and sends none
	}
	requestEvent.EmitEnd(requestFields{
		Method: clip(r.Method), Route: finalRoute(&x.activity, taken), Path: clip(r.URL.Path), Status: int32(status),
		Bytes: bytes, RequestBytes: r.ContentLength, Proto: r.Proto,
		Traceparent: x.activity.Traceparent(), Stream: e.Stream, Query: m.query(r.URL), Headers: n.headers,
	}, &extra)
}

// handBack puts on r what the handler left on its copy, as it would be without us.
// Outer middleware reads the pattern and the form, and the server deletes the
// form's files. Nothing else is written, since other goroutines may be reading r.
func handBack(r, served *http.Request) {
	if r.Pattern != served.Pattern {
		r.Pattern = served.Pattern
	}
	if r.Form == nil && served.Form != nil {
		r.Form = served.Form
	}
	if r.PostForm == nil && served.PostForm != nil {
		r.PostForm = served.PostForm
	}
	if r.MultipartForm != served.MultipartForm {
		r.MultipartForm = served.MultipartForm
	}
}

// traceparent returns the request's W3C trace context, or "" unless it is valid.
func traceparent(h http.Header) string {
	if values := h["Traceparent"]; len(values) == 1 {
		return event.ValidTraceparent(values[0])
	}
	return ""
}
