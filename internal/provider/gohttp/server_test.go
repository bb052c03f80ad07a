package gohttp_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/internal/provider/gohttp"
)

func TestOnlyAClientIsSaidToHangUp(t *testing.T) {
	for _, reason := range []string{"client-hung-up", "base-context", "unknown", "server-timeout"} {
		for _, http2 := range []bool{false, true} {
			r := diagtest.Record(t, "go.http")
			base, endBase := context.WithCancel(t.Context())
			asking, hangUp := context.WithCancel(t.Context())
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				outer, cancelOuter := context.WithCancel(req.Context()) // as middleware outside ours might
				defer cancelOuter()
				gohttp.Middleware(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
					map[string]func(){"client-hung-up": hangUp, "base-context": endBase, "unknown": cancelOuter, "server-timeout": func() {
						for req.Context().Err() == nil {
							_, _ = w.Write(make([]byte, 8<<10))
							time.Sleep(20 * time.Millisecond)
						}
					}}[reason]()
					<-req.Context().Done()
				}), gohttp.Options{}).ServeHTTP(w, req.WithContext(outer))
			}))
			server.Config.BaseContext = func(net.Listener) context.Context { return base }
			if reason == "server-timeout" {
				server.Config.WriteTimeout = 300 * time.Millisecond
			}
			if server.EnableHTTP2 = http2; http2 {
				server.StartTLS()
			} else {
				server.Start()
			}
			req, _ := http.NewRequestWithContext(asking, http.MethodGet, server.URL, nil)
			resp, err := server.Client().Do(req)
			got := r.Wait(1, "Canceled")[0]
			if got.Fields["reason"] != reason || got.Fields["guess"] != (reason == "server-timeout") || got.Activity != r.Wait(1, "Request")[0].Activity {
				t.Errorf("want %s with HTTP/2 %v, got %+v", reason, http2, got)
			}
			if err == nil {
				resp.Body.Close()
			}
			hangUp()
			endBase()
			server.Close()
			r.Stop()
		}
	}
}
