package gohttp

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

func wrapFunc(h http.HandlerFunc) http.Handler { return Middleware(h, Options{}) }

func TestAStatusIsRecordedOnlyIfKnown(t *testing.T) {
	silent := wrapFunc(func(http.ResponseWriter, *http.Request) {})
	mux := http.NewServeMux()
	mux.Handle("/", silent)
	for name, c := range map[string]struct {
		root   http.Handler
		status int
	}{
		"outermost":           {silent, 200},
		"on the server's mux": {mux, 200},
		"a framework answers": {http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			silent.ServeHTTP(w, r)
			http.NotFound(w, r)
		}), 0},
		"hijacked, with no upgrade": {exchangeThrough("/hijack"), 0},
	} {
		t.Run(name, func(t *testing.T) {
			rec := diagtest.Record(t, "go.http")
			s := httptest.NewServer(c.root)
			defer s.Close()
			fetch(t, s.Client(), newRequest(t.Context(), http.MethodGet, s.URL, nil))
			wantFields(t, rec.Wait(1)[0], map[string]any{"status": c.status})
		})
	}
}

func exchangeThrough(path string) http.Handler {
	h, _ := exchangeMux().Handler(httptest.NewRequest(http.MethodGet, path, nil))
	return Middleware(h, Options{})
}

func TestHangingUpOnAProxiedStreamIsNoError(t *testing.T) {
	rec := diagtest.Record(t, "go.http")
	back := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		_, _ = io.WriteString(w, "data: tick\n\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	defer back.Close()
	target, _ := url.Parse(back.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = Transport(back.Client().Transport, Options{})
	front := httptest.NewServer(Middleware(proxy, Options{}))
	defer front.Close()

	_, streamsBefore, errorsBefore := activity.Totals()
	resp, err := front.Client().Do(newRequest(t.Context(), http.MethodGet, front.URL, nil))
	if err != nil {
		t.Fatal(err)
	}
	if requests, calls := activity.InFlight(), activity.Calls(); len(requests) != 1 || !requests[0].Stream || len(calls) != 1 || !calls[0].Stream {
		t.Errorf("in flight: %+v and %+v", requests, calls)
	}
	_ = resp.Body.Close()
	e := rec.Wait(1, "Request")[0]
	wantFields(t, e, map[string]any{"status": 200, "stream": true})
	if _, streams, errors := activity.Totals(); e.Failure != "" || errors != errorsBefore || streams != streamsBefore+1 {
		t.Errorf("failure %q, %d errors, %d streams", e.Failure, errors-errorsBefore, streams-streamsBefore)
	}
	if call := rec.Wait(1, "ClientRequest")[0]; call.Failure != "" {
		t.Errorf("the proxy's call failed: %s", call.Failure)
	}
}

func TestOnlyRepeatedFlushesOverTimeMakeAStream(t *testing.T) {
	rec := diagtest.Record(t, "go.http")
	for i, c := range []struct {
		flushes int
		stream  bool
	}{{streamFlushes - 1, false}, {streamFlushes, true}} {
		serveOnce(wrapFunc(func(w http.ResponseWriter, _ *http.Request) {
			for range c.flushes {
				w.(flusher).Flush()
				w.(flusher).firstFlush -= uint32(streamLength.Milliseconds()) // as if that long had passed
			}
		}), "/")
		wantFields(t, rec.Events()[i], map[string]any{"stream": c.stream})
	}
	serveOnce(wrapFunc(func(w http.ResponseWriter, _ *http.Request) {
		for range 10 {
			w.(flusher).Flush()
		}
	}), "/")
	if e := rec.Events()[2]; e.Duration < time.Second {
		wantFields(t, e, map[string]any{"stream": false})
	}
}

func TestTraceparentOfCalls(t *testing.T) {
	var sent string
	back := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Traceparent"))
	}))
	defer back.Close()
	base := back.Client().Transport
	tracer := func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			r = r.Clone(r.Context())
			r.Header.Set("Traceparent", parent)
			return next.RoundTrip(r)
		})
	}
	for name, c := range map[string]struct {
		transport       http.RoundTripper
		incoming, trace string // trace is "new" for one that began here
	}{
		"not asked":        {Transport(base, Options{}), "", ""},
		"continued":        {Transport(base, Options{Propagate: true}), parent, event.TraceID(parent)},
		"started":          {Transport(base, Options{Propagate: true}), "", "new"},
		"a tracer outside": {tracer(Transport(base, Options{Propagate: true})), "", event.TraceID(parent)},
		"a tracer inside":  {Transport(tracer(base), Options{}), "", event.TraceID(parent)},
	} {
		t.Run(name, func(t *testing.T) {
			rec := diagtest.Record(t, "go.http")
			r := httptest.NewRequest(http.MethodGet, "/", nil)
			r.Header.Set("Traceparent", c.incoming)
			wrapFunc(func(_ http.ResponseWriter, r *http.Request) {
				out := newRequest(r.Context(), http.MethodGet, back.URL, nil)
				if sent = fetch(t, &http.Client{Transport: c.transport}, out); len(out.Header) != 0 {
					t.Errorf("the caller's request was changed: %v", out.Header)
				}
			}).ServeHTTP(httptest.NewRecorder(), r)

			call, served := rec.Events("ClientRequest")[0], rec.Events("Request")[0].Fields["traceparent"].(string)
			trace := event.TraceID(event.ValidTraceparent(sent))
			if call.Fields["traceparent"] != sent || event.TraceID(served) != trace || sent != "" && served == sent ||
				trace != c.trace && (c.trace != "new" || trace == "") {
				t.Errorf("sent %q; the call has %q and the request %q", sent, call.Fields["traceparent"], served)
			}
			if !slices.ContainsFunc(call.Stack, func(name string) bool { return strings.HasSuffix(name, "gohttp.fetch") }) {
				t.Errorf("the call's stack is %v", call.Stack)
			}
		})
	}
}

func TestATracersRequestOutsideGivesWay(t *testing.T) {
	tracer := eventpipe.NewRequest[struct{}](eventpipe.NewProvider("Tracer"), "Span", eventpipe.Options{})
	rec := diagtest.Record(t, "@request")
	ctx, span := tracer.Start(t.Context(), eventpipe.Work{Name: "GET", Traceparent: parent, Fallback: true}, struct{}{})
	Middleware(http.NotFoundHandler(), Options{}).ServeHTTP(httptest.NewRecorder(), newRequest(ctx, http.MethodGet, "/", nil))
	span.End()
	if e := rec.Events(); len(e) != 1 || e[0].Provider != "go.http" || e[0].Parent != 0 || e[0].Fields["traceparent"] != parent {
		t.Errorf("got %+v", e)
	}
}

// What a recorded request allocates is most of what it costs.
func TestARequestAllocatesLittle(t *testing.T) {
	if !rt.Fast || rt.Race {
		t.Skip("this build allocates more")
	}
	defer activity.Watch(activity.Routes | activity.Marks)()
	h, w, r := wrapFunc(func(http.ResponseWriter, *http.Request) {}), httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	const runs = 10000
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	count := testing.AllocsPerRun(runs, func() { h.ServeHTTP(w, r) })
	runtime.ReadMemStats(&after)
	if bytes := (after.TotalAlloc - before.TotalAlloc) / runs; count > 2 || bytes > 700 {
		t.Errorf("%v allocations, of %d bytes", count, bytes)
	}
}
