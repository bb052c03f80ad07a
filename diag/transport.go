package diag

import (
	"net/http"

	"github.com/diagpipe/diagpipe/internal/provider/gohttp"
)

// Transport records each call that next makes as go.http/ClientRequest, with its
// DNS, connect, TLS and first-byte times, as a child of the activity in the
// request's context. A call ends when its response body is read to the end or
// closed. Nothing is added to what is sent.
//
// A nil next means http.DefaultTransport. While nobody listens, calls pass
// straight through.
func Transport(next http.RoundTripper, opts ...HTTPOption) http.RoundTripper {
	return gohttp.Transport(next, httpOptions(opts))
}
