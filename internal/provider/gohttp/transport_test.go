package gohttp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

func TestCallPhases(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, serve func(http.Handler) *httptest.Server, _ string) {
		const pause = 3 * time.Millisecond
		rec := diagtest.Record(t, "go.http")
		s := serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(pause)
			_, _ = io.WriteString(w, "hello")
		}))
		base := s.Client().Transport.(*http.Transport)
		base.TLSClientConfig.ServerName = "127.0.0.1"
		client := &http.Client{Transport: Transport(base, Options{})}
		defer client.CloseIdleConnections()
		url := strings.Replace(s.URL, "127.0.0.1", "localhost", 1)

		var caller activity.Activity
		caller.Begin(t.Context(), &activity.Name{})
		defer caller.End(false)
		var hostsHook atomic.Int32
		ctx := httptrace.WithClientTrace(&caller, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { hostsHook.Add(1) }})
		for range 2 {
			fetch(t, client, newRequest(ctx, http.MethodGet, url+"/rates?key=secret", nil))
		}

		e := rec.Events("ClientRequest")
		if len(e) != 2 || hostsHook.Load() != 2 || e[0].Parent != activity.ID(ctx) || strings.Contains(fmt.Sprint(e), "secret") {
			t.Fatalf("the host's hook ran %d times; events: %+v", hostsHook.Load(), e)
		}
		wantFields(t, e[0], map[string]any{
			"method": "GET", "host": strings.TrimPrefix(url, "https://"), "path": "/rates", "status": 200, "bytes": 5, "reused": false,
		})
		wantFields(t, e[1], map[string]any{"reused": true, "dns": "0s", "connect": "0s", "tls": "0s"})
		d := func(name string) time.Duration { return e[0].Fields[name].(time.Duration) }
		if min(d("dns"), d("connect"), d("tls")) <= 0 || d("dns")+d("connect")+d("tls") > d("wait") ||
			d("wait")+pause > d("firstByte") || d("firstByte") > e[0].Duration {
			t.Errorf("phases do not add up: %+v", e[0])
		}
	})
}

func TestCallEndsWithItsBody(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, serve func(http.Handler) *httptest.Server, _ string) {
		rec := diagtest.Record(t, "go.http")
		s := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/empty" {
				w.(http.Flusher).Flush()
				<-r.Context().Done()
				panic(http.ErrAbortHandler) // or the body might yet end well
			}
		}))
		for i, path := range []string{"/empty", "/closed", "/cancelled"} {
			ctx, cancel := context.WithCancel(t.Context())
			req := newRequest(ctx, http.MethodGet, s.URL+path, nil)
			resp, err := Transport(s.Client().Transport, Options{}).RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			if open := len(activity.Calls()); open != min(i, 1) || resp.Request != req {
				t.Errorf("%s: %d calls are open, or the response names another request", path, open)
			}
			if path == "/cancelled" {
				cancel()
				_, _ = io.ReadAll(resp.Body)
			}
			_ = resp.Body.Close()
			cancel()
			if e := rec.Events("ClientRequest"); len(e) != i+1 || (e[i].Failure != "") != (path == "/cancelled") {
				t.Errorf("%s: %+v", path, e)
			}
		}
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestCallFailureKeepsNoSecret(t *testing.T) {
	rec := diagtest.Record(t, "go.http")
	var cause error
	failing := Transport(roundTripper(func(r *http.Request) (*http.Response, error) {
		cause = fmt.Errorf("giving up on %s (%s)", r.URL, r.URL.RequestURI())
		return nil, cause
	}), Options{})
	resp, err := failing.RoundTrip(newRequest(t.Context(), http.MethodGet, "http://me:secret@bank/pay?key=secret", nil))
	if resp != nil {
		_ = resp.Body.Close()
	}
	e := rec.Events()[0]
	if any(err) != any(cause) || e.Failure != "giving up on http://bank/pay (/pay)" || strings.Contains(fmt.Sprint(e), "secret") {
		t.Errorf("error %v, event %+v", err, e)
	}
	wantFields(t, e, map[string]any{"status": 0, "host": "bank"})
}
