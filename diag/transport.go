package diag

import (
	"net/http"

	"github.com/diagpipe/diagpipe/internal/provider/gohttp"
)

// Transport records each call that next makes as go.http/ClientRequest, with its
// caller's stack, the traceparent that it sends, its DNS, connect, TLS and first-byte times, as a child of the activity in the
// request's context. A call ends when its response body is read to the end or
// closed. Nothing is added to what is sent, unless you pass [SendTraceparent].
//
// A nil next means http.DefaultTransport. While nobody listens, calls pass
// straight through.
func Transport(next http.RoundTripper, opts ...HTTPOption) http.RoundTripper {
	return gohttp.Transport(next, httpOptions(opts))
}

// SendTraceparent has [Transport] send a W3C traceparent header with each call that
// has none, so that diagpipe explain can follow the call into the next service. It is
// for hosts without OpenTelemetry, and acts only while a session records.
//
// The header continues the trace of the request being served. If that came with none,
// a trace is started, marked as sampled, and recorded on the request.
func SendTraceparent() HTTPOption { return HTTPOption{func(o *gohttp.Options) { o.Propagate = true }} }
