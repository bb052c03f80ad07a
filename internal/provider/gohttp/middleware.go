package gohttp

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/activity"
	"github.com/diagpipe/diagpipe/internal/pipe"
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
}

var requestEvent = eventpipe.NewActivity[requestFields](provider, "Request", eventpipe.Options{}).Event(pipe.Key{})

// Middleware returns a handler that records the requests that next serves.
func Middleware(next http.Handler, o Options) http.Handler {
	if next == nil {
		next = http.DefaultServeMux // as http.Server takes it
	}
	return &middleware{next, o}
}

type middleware struct {
	next http.Handler
	Options
}

// exchange is all that a request needs, in one allocation.
type exchange struct {
	activity activity.Activity
	writer   writer
	request  http.Request // the caller's, with the activity as its context
	returned bool
	// Read at the start, since the handler may hand the header to another goroutine.
	traceparent, headers string
}

func (m *middleware) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if activity.Needs() == 0 || r.URL == nil {
		m.next.ServeHTTP(w, r)
		return
	}
	if outer := activity.Serving(r.Context()); outer != nil {
		// Another Middleware records this request, but may not see the router.
		if route, _ := outer.Route(); route == "" {
			if route = findRoute(m.next, r); route != "" {
				activity.SetRoute(r.Context(), route)
			}
		}
		m.next.ServeHTTP(w, r)
		return
	}

	x := &exchange{writer: writer{ResponseWriter: w}, traceparent: traceparent(r.Header), headers: m.headers(r.Header)}
	x.activity.Begin(r.Context(), activity.Name{Kind: activity.Request, Method: r.Method, Path: r.URL.Path, Route: findRoute(m.next, r)})
	x.request = *r.WithContext(&x.activity)
	defer func() {
		// Panicking again from here leaves the first panic's frames on the stack.
		v := recover()
		m.finish(x, r, v)
		if v != nil {
			panic(v)
		}
	}()
	x.activity.Run(func() { m.next.ServeHTTP(x.writer.dressed(), &x.request) })
	x.returned = true
}

func (m *middleware) finish(x *exchange, r *http.Request, panicked any) {
	route, explicit := x.activity.Route()
	if !explicit {
		route = cmp.Or(routeTaken(&x.request, r.Pattern), route)
	}
	// What the handler left on its copy would be on r without us. Outer
	// middleware reads the pattern, and the server deletes the form's files.
	if r.Pattern != x.request.Pattern {
		r.Pattern = x.request.Pattern
	}
	if r.MultipartForm != x.request.MultipartForm {
		r.MultipartForm = x.request.MultipartForm
	}

	e, ours := x.activity.End()
	if !ours {
		return
	}
	status := cmp.Or(x.writer.status, http.StatusOK)
	if !x.returned {
		status = cmp.Or(x.writer.status, http.StatusInternalServerError)
	}
	if status != http.StatusSwitchingProtocols { // a WebSocket's life is no latency
		totals.add(e.Duration, status >= 500 || !x.returned)
	}
	extra := e.Extra()
	if extra.Slots = slotsFor(e.Duration); extra.Slots == 0 {
		return
	}
	if panicked != nil {
		extra.Failure = failure(fmt.Sprint("panic: ", panicked), r.URL)
	} else if !x.returned {
		extra.Failure = "the handler called runtime.Goexit"
	}
	requestEvent.Emit(pipe.Key{}, requestFields{
		Method: clip(r.Method), Route: route, Path: clip(r.URL.Path), Status: int32(status),
		Bytes: x.writer.bytes, RequestBytes: r.ContentLength, Proto: r.Proto,
		Traceparent: x.traceparent, Query: m.query(r.URL), Headers: x.headers,
	}, &extra)
}

// traceparent returns the request's W3C trace context, or "" unless it is valid:
// no other text may get into a recording through this header.
func traceparent(h http.Header) string {
	const shape = "00-00000000000000000000000000000000-0000000000000000-00"
	values := h["Traceparent"]
	if len(values) != 1 || len(values[0]) < len(shape) {
		return ""
	}
	s, more := values[0][:len(shape)], values[0][len(shape):]
	for i := range len(shape) {
		c := s[i]
		hex := '0' <= c && c <= '9' || 'a' <= c && c <= 'f'
		if shape[i] == '-' && c != '-' || shape[i] == '0' && !hex {
			return ""
		}
	}
	version, trace, parent := s[:2], s[3:35], s[36:52]
	if version == "ff" || trace == shape[3:35] || parent == shape[36:52] {
		return ""
	}
	// Only a later version may add fields.
	if more != "" && (version == "00" || !strings.HasPrefix(more, "-")) {
		return ""
	}
	return s
}
