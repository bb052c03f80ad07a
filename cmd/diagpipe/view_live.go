package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"time"

	diaghttp "github.com/diagpipe/diagpipe/diag/http"
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/serve/peer"
)

// passedHeaders begin the names of the headers that the routes read. The others, which say who is
// calling and from where, were for this command's own guard.
var passedHeaders = []string{"Accept", "Content-", "If-", "Connection", "Upgrade", "Sec-Websocket-"}

// newLiveViewer returns a handler that leads to the private socket of a process.
func newLiveViewer(e *env, cfg config.Server, target string) (http.Handler, error) {
	c, err := connect(e, target)
	if err != nil {
		return nil, err
	}
	if c.recording != "" {
		return nil, usagef("name only the process, as in %s; its dashboard lists its recordings", c.address.pidName())
	}
	return diaghttp.NewGate(cfg, c.address.pid, &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host, r.Out.URL.RawQuery = "http", "localhost", "", r.In.URL.RawQuery
			for name := range r.Out.Header {
				if !slices.ContainsFunc(passedHeaders, func(start string) bool { return strings.HasPrefix(name, start) }) {
					delete(r.Out.Header, name)
				}
			}
			c.identify(r.Out)
		},
		Transport: &http.Transport{IdleConnTimeout: 30 * time.Second, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return c.private.Dial(ctx, peer.GateAddress())
		}},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // streams end by being cut
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			w.Header().Set("Content-Type", "application/problem+json")
			w.WriteHeader(http.StatusBadGateway)
			_ = json.NewEncoder(w).Encode(map[string]any{
				"title": http.StatusText(http.StatusBadGateway), "status": http.StatusBadGateway,
				"detail": fmt.Sprintf("%s does not answer, and may have ended: %v", c.describe(), err),
			})
		},
	}), nil
}
