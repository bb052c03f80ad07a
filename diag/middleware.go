package diag

import (
	"context"
	"net/http"

	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/provider/gohttp"
)

// Middleware makes each request that next serves an activity: go.http records
// it, go.runtime counts it, samples carry its route, and events and logs written
// with its context carry its id. diagpipe's own routes are left out.
//
// While no session needs any of that, next gets the very writer and request that
// came in. Otherwise the writer can still flush, hijack and ReadFrom, the
// handler's pprof labels are kept, and a panic is recorded and passed on.
//
// Server-sent events, hijacked connections and responses that are flushed again and
// again for over a second are streams, which are never called slow. To say the same
// of a long poll, call eventpipe.AmendRequest(ctx, eventpipe.Work{Stream: true}).
//
// The route is the pattern of a ServeMux or chi router. Middleware finds the
// router if it is next, if it uses Middleware itself, or if diagpipe is mounted
// on it. For other routers see [SetRoute].
func Middleware(next http.Handler) http.Handler {
	return gohttp.Middleware(next, gohttp.Options{})
}

// NewMiddleware returns [Middleware] with options.
func NewMiddleware(opts ...HTTPOption) func(next http.Handler) http.Handler {
	o := httpOptions(opts)
	return func(next http.Handler) http.Handler { return gohttp.Middleware(next, o) }
}

// SetRoute names the route of the request that ctx belongs to, for routers other
// than ServeMux and chi. Call it before the handler's work, on its goroutine, and
// with a pattern such as "/orders/:id" rather than a path. It does nothing
// outside a request that [Middleware] is recording.
func SetRoute(ctx context.Context, route string) {
	if activity.Needs() != 0 {
		activity.SetRoute(ctx, route)
	}
}

// SetError says why the request that ctx belongs to fails, for frameworks whose handlers
// return errors. If its status turns out to be 500 or more, the text of err is recorded, less
// its secrets. It does nothing with nil, or outside a request that [Middleware] is recording.
func SetError(ctx context.Context, err error) {
	if err != nil && activity.Needs() != 0 {
		activity.SetError(ctx, err)
	}
}

// HTTPOption configures [NewMiddleware] or [Transport].
type HTTPOption struct{ apply func(*gohttp.Options) }

func httpOptions(opts []HTTPOption) gohttp.Options {
	var o gohttp.Options
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&o)
		}
	}
	return o
}

// RecordQuery records each request's query string, which often holds secrets.
func RecordQuery() HTTPOption { return HTTPOption{func(o *gohttp.Options) { o.Query = true }} }

// RecordWholePaths records each path as it is. Without it, the parts that may be tokens
// are masked, and UUIDs are among those.
func RecordWholePaths() HTTPOption {
	return HTTPOption{func(o *gohttp.Options) { o.WholePaths = true }}
}

// RecordHeaders records the named headers of each request.
func RecordHeaders(names ...string) HTTPOption {
	return HTTPOption{func(o *gohttp.Options) {
		for _, name := range names {
			o.Headers = append(o.Headers, http.CanonicalHeaderKey(name))
		}
	}}
}
