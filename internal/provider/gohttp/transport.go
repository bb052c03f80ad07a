package gohttp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/secret"
)

type callFields struct {
	Method      string        `diag:"method"`
	Host        string        `diag:"host"`
	Path        string        `diag:"path"`
	Status      int32         `diag:"status"`
	Bytes       int64         `diag:"bytes"`
	Reused      bool          `diag:"reused"`
	Wait        time.Duration `diag:"wait"`
	DNS         time.Duration `diag:"dns"`
	Connect     time.Duration `diag:"connect"`
	TLS         time.Duration `diag:"tls"`
	FirstByte   time.Duration `diag:"firstByte"`
	Query       string        `diag:"query"`
	Headers     string        `diag:"headers"`
	Traceparent string        `diag:"traceparent"`
	Stream      bool          `diag:"stream"`
}

var callEvent = eventpipe.NewBuiltinEvent[callFields](provider, "ClientRequest", eventpipe.Options{Stack: true}, pipe.Meaning{Role: event.RoleCall})

// Transport returns a round tripper that records the calls that next makes.
func Transport(next http.RoundTripper, o Options) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	return &transport{next, o}
}

type transport struct {
	next http.RoundTripper
	Options
}

// CloseIdleConnections serves the method of that name on http.Client.
func (t *transport) CloseIdleConnections() {
	if c, ok := t.next.(interface{ CloseIdleConnections() }); ok {
		c.CloseIdleConnections()
	}
}

var errNoReturn = errors.New("the transport panicked")

func (t *transport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	if need := activity.Needs(); need == 0 || need&activity.Marks == 0 && !t.Propagate && !callEvent.Enabled() || req.URL == nil {
		return t.next.RoundTrip(req)
	}
	name := activity.Name{
		Kind: activity.Client, Method: cmp.Or(req.Method, http.MethodGet), Route: req.URL.Host, Path: req.URL.Path,
		WholePath: t.WholePaths, Traceparent: traceparent(req.Header),
	}
	if isRecorded(req.Context(), &name) {
		return t.next.RoundTrip(req)
	}
	c := &call{url: *req.URL, fields: callFields{Method: name.Method, Host: name.Route, Query: t.query(req.URL), Headers: t.headers(req.Header)}}
	c.clientTimeout = req.Cancel //nolint:staticcheck // a Client sets it for any transport but its own
	callEvent.Begin(req.Context(), pipe.Key{}, &c.activity, &name)
	traced := req.WithContext(httptrace.WithClientTrace(&c.activity, c.hooks()))
	if t.Propagate && req.Header != nil && len(req.Header.Values("Traceparent")) == 0 {
		next := activity.NextTraceparent(req.Context())
		c.activity.Amend(activity.Name{Traceparent: next})
		traced.Header = req.Header.Clone() // a round tripper must not change its request
		traced.Header.Set("Traceparent", next)
	}

	err = errNoReturn
	defer func() {
		if c.body == nil {
			c.end(err)
		}
	}()
	if resp, err = t.next.RoundTrip(traced); err != nil || resp == nil {
		return resp, err
	}
	if resp.Request == traced {
		resp.Request = req
	}
	c.update(func() { c.fields.Status = int32(resp.StatusCode) })
	if isStreamType(resp.Header) {
		c.activity.Amend(activity.Name{Stream: true})
	}
	// Callers need not close an empty body, and that of an upgrade is a
	// connection, which they assert to be writable.
	empty := resp.Body == nil || resp.Body == http.NoBody || req.Method == http.MethodHead ||
		resp.ContentLength == 0 && resp.ProtoMajor >= 2
	if !empty && resp.StatusCode != http.StatusSwitchingProtocols {
		c.body, resp.Body = resp.Body, c
	}
	return resp, nil
}

// isRecorded reports whether a Transport round this one has begun the same call.
func isRecorded(ctx context.Context, call *activity.Name) bool {
	a := activity.Calling(ctx)
	if a == nil {
		return false
	}
	outer := a.Name()
	return !outer.Fallback && outer.Method == call.Method && outer.Route == call.Route && secret.Path(outer.Path) == secret.Path(call.Path)
}

// call is an outbound request, and the body of its response.
type call struct {
	activity activity.Activity
	url      url.URL
	body     io.ReadCloser
	// clientTimeout is closed by an http.Client whose Timeout passes, and nil if it has none.
	clientTimeout <-chan struct{}

	// The transport calls hooks from its own goroutines, even after the call's end.
	mu                      sync.Mutex
	fields                  callFields
	dns, connect, handshake phase
	connected, firstByte    int64 // by rt.Now
}

// phase is a step of making a connection, by rt.Now. Several attempts count as
// one, from the first's start to the last's end.
type phase struct{ start, end int64 }

// until returns the phase's length as it stood at limit. A dial that another
// connection overtook goes on, but no longer delays this call.
func (p phase) until(limit int64) time.Duration {
	if p.start == 0 || p.start > limit {
		return 0
	}
	return time.Duration(min(cmp.Or(p.end, limit), limit) - p.start)
}

func (c *call) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *call) hooks() *httptrace.ClientTrace {
	begin := func(p *phase) { c.update(func() { *p = phase{start: cmp.Or(p.start, rt.Now())} }) }
	stamp := func(at *int64) { c.update(func() { *at = rt.Now() }) }
	return &httptrace.ClientTrace{
		DNSStart:             func(httptrace.DNSStartInfo) { begin(&c.dns) },
		DNSDone:              func(httptrace.DNSDoneInfo) { stamp(&c.dns.end) },
		ConnectStart:         func(_, _ string) { begin(&c.connect) },
		ConnectDone:          func(_, _ string, _ error) { stamp(&c.connect.end) },
		TLSHandshakeStart:    func() { begin(&c.handshake) },
		TLSHandshakeDone:     func(tls.ConnectionState, error) { stamp(&c.handshake.end) },
		GotFirstResponseByte: func() { stamp(&c.firstByte) },
		// A tracer's transport inside ours adds its header to a copy that we never see.
		WroteHeaderField: func(key string, values []string) {
			if len(values) == 1 && strings.EqualFold(key, "traceparent") {
				c.activity.Amend(activity.Name{Traceparent: event.ValidTraceparent(values[0])})
			}
		},
		GotConn: func(info httptrace.GotConnInfo) {
			c.update(func() { c.connected, c.fields.Reused = rt.Now(), info.Reused })
		},
	}
}

func (c *call) Read(b []byte) (int, error) {
	n, err := c.body.Read(b)
	c.update(func() { c.fields.Bytes += int64(n) })
	// To cancel a stream is how a client leaves it.
	if errors.Is(err, io.EOF) || err != nil && c.activity.Name().Stream && errors.Is(c.activity.Err(), context.Canceled) {
		c.end(nil)
	} else if err != nil {
		c.end(err)
	}
	return n, err
}

func (c *call) Close() error {
	c.end(nil) // first, or a Read that Close interrupts would count as a failure
	return c.body.Close()
}

func (c *call) end(err error) {
	e, first := c.activity.End(err != nil)
	if !first {
		return
	}
	extra := c.activity.Extra(e)
	path := c.activity.PathOn("")
	var canceled *event.Cancellation
	if err != nil {
		extra.Failure, canceled = failure(err, &c.url, path), c.activity.CallCanceled(c.clientTimeout)
	}
	var f callFields
	c.update(func() {
		f = c.fields
		end := e.Start + int64(e.Duration)
		connected := min(cmp.Or(c.connected, end), end)
		f.DNS, f.Connect, f.TLS = c.dns.until(connected), c.connect.until(connected), c.handshake.until(connected)
		if c.connected != 0 || f.Status == 0 { // else a transport that calls no hooks
			f.Wait = time.Duration(connected - e.Start)
		}
		if c.firstByte != 0 {
			f.FirstByte = time.Duration(min(c.firstByte, end) - e.Start)
		}
	})
	f.Path, f.Traceparent, f.Stream = clip(path), c.activity.Traceparent(), e.Stream
	callEvent.EmitEnd(pipe.Key{}, f, &extra, canceled)
}
