// Package diagfasthttp records the requests of a fasthttp server, as [diag.Middleware] does for net/http:
//
//	fasthttp.ListenAndServe(":8080", diagfasthttp.Middleware(handler))
//
// They are events of go.http. For fiber, see the packages diagfiber and diagfiber2.
// To serve diagpipe's own routes, import diag/auto, or give [diag.New] a port of its own.
package diagfasthttp

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/valyala/fasthttp"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

// Middleware makes each request that next serves an activity. Calls, logs, [diag.SetRoute] and
// [diag.SetError] find it through the request's *fasthttp.RequestCtx. Requests with no route are
// grouped by the shape of their paths. While nobody listens, it only calls next.
//
// A request lasts as long as its handler. What fasthttp sends afterwards, as of a body's stream or
// a hijacked connection, is not timed.
func Middleware(next fasthttp.RequestHandler, opts ...diag.HTTPOption) fasthttp.RequestHandler {
	m := &middleware{next: next, allHeaders: len(opts) > 0}
	m.record = diag.NewMiddleware(opts...)(http.HandlerFunc(m.serve))
	return m.handle
}

// middleware has diag's own record a description of each request, so that the two cannot differ.
type middleware struct {
	next       fasthttp.RequestHandler
	record     http.Handler
	allHeaders bool // an option may ask for some
}

type (
	requestKey  struct{} // from the description's context to the *fasthttp.RequestCtx
	activityKey struct{} // and back
)

func (m *middleware) handle(ctx *fasthttp.RequestCtx) {
	if !eventpipe.Listening() || ctx.UserValue(activityKey{}) != nil { // of two, the outer records
		m.next(ctx)
		return
	}
	m.record.ServeHTTP(discard{}, m.describe(ctx))
}

// describe copies all that it takes, since fasthttp uses its buffers again.
func (m *middleware) describe(ctx *fasthttp.RequestCtx) *http.Request {
	head := &ctx.Request.Header
	r := http.Request{
		Method: string(ctx.Method()), Host: string(ctx.Host()), Proto: string(head.Protocol()),
		URL: &url.URL{Path: string(ctx.Path()), RawQuery: string(ctx.URI().QueryString())},
	}
	if length := head.ContentLength(); length >= -1 { // less says that there is no body
		r.ContentLength = int64(length)
	}
	if m.allHeaders {
		r.Header = http.Header{}
		for name, value := range head.All() {
			r.Header.Add(string(name), string(value))
		}
	} else if value := head.Peek("traceparent"); len(value) > 0 {
		r.Header = http.Header{"Traceparent": {string(value)}}
	}
	// ctx is no parent: it is used again too, and the activity may outlive it.
	return r.WithContext(context.WithValue(context.Background(), requestKey{}, ctx))
}

func (m *middleware) serve(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context().Value(requestKey{}).(*fasthttp.RequestCtx)
	ctx.SetUserValue(activityKey{}, r.Context())
	eventpipe.Carry(r.Context(), ctx.SetUserValue)

	m.next(ctx)

	// After a timeout, the handler may still be writing ctx.Response.
	response := ctx.LastTimeoutErrorResponse()
	if response == nil {
		response = &ctx.Response
	}
	size := max(response.Header.ContentLength(), 0)
	if !response.IsBodyStream() { // Body would read it
		size = len(response.Body())
	}
	w.WriteHeader(response.StatusCode())
	_, _ = w.(io.ReaderFrom).ReadFrom(&io.LimitedReader{N: int64(size)})
}

// Context returns a context of the request's activity, or [context.Background] if it is not being
// recorded. Unlike ctx, it may be kept after the handler has returned.
func Context(ctx *fasthttp.RequestCtx) context.Context {
	if activity, ok := ctx.UserValue(activityKey{}).(context.Context); ok {
		return activity
	}
	return context.Background()
}

// discard takes the description of a response, whose body is only a length.
type discard struct{}

func (discard) Header() http.Header                 { return nil }
func (discard) WriteHeader(int)                     {}
func (discard) Write(p []byte) (int, error)         { return len(p), nil }
func (discard) ReadFrom(r io.Reader) (int64, error) { return r.(*io.LimitedReader).N, nil }
