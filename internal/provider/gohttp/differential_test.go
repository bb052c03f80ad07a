package gohttp

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

const chunked = "POST /sum HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n%s\r\n3\r\nabc\r\n0\r\nX-Sum: 294\r\n\r\n"

var exchanges = map[string]string{
	"announced trailer":   fmt.Sprintf(chunked, "Trailer: X-Sum\r\n"),
	"unannounced trailer": fmt.Sprintf(chunked, ""),
	"100-continue":        "POST /refuse HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n",
	"body too large":      "POST /limited HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n123456789",
	"form":                "POST /form HTTP/1.1\r\nHost: x\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: 3\r\n\r\na=b",
	"wildcards":           "GET /orders/7 HTTP/1.1\r\nHost: x\r\n\r\n",
	"changed request":     "GET /realip HTTP/1.1\r\nHost: x\r\n\r\n",
	"response trailer":    "GET /trailer HTTP/1.1\r\nHost: x\r\n\r\n",
	"sniffed type":        "GET /copy HTTP/1.1\r\nHost: x\r\n\r\n",
	"head":                "HEAD /copy HTTP/1.1\r\nHost: x\r\n\r\n",
	"HTTP/1.0":            "GET /trailer HTTP/1.0\r\n\r\n",
	"hijack":              "GET /hijack HTTP/1.1\r\nHost: x\r\n\r\n",
	"abort":               "GET /abort HTTP/1.1\r\nHost: x\r\n\r\n",
	"no route":            "GET /nowhere HTTP/1.1\r\nHost: x\r\n\r\n",
}

func exchangeMux() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, h := range map[string]http.HandlerFunc{
		"/sum": func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			_, _ = fmt.Fprint(w, r.Trailer)
		},
		"/refuse": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) },
		"/limited": func(w http.ResponseWriter, r *http.Request) {
			r.Body = http.MaxBytesReader(w, r.Body, 4)
			_, err := io.ReadAll(r.Body)
			http.Error(w, fmt.Sprint(err), http.StatusRequestEntityTooLarge)
		},
		"/form":        func(_ http.ResponseWriter, r *http.Request) { _ = r.ParseForm() },
		"/orders/{id}": func(_ http.ResponseWriter, r *http.Request) { r.SetPathValue("more", "1") },
		"/realip":      func(_ http.ResponseWriter, r *http.Request) { r.RemoteAddr, r.Host = "client", "y" },
		"/trailer": func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			w.Header().Set(http.TrailerPrefix+"X-Late", "1")
		},
		"/copy": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.Copy(w, io.LimitReader(strings.NewReader("<html>hello"), 99))
		},
		"/hijack": func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, "HTTP/1.0 418 Teapot\r\n\r\n")
			_ = conn.Close()
		},
		"/abort": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		mux.Handle(pattern, h)
	}
	return mux
}

// observe returns what the client, and middleware outside wrap, see of each exchange.
func observe(t *testing.T, wrap func(http.Handler) http.Handler) map[string]string {
	inner, outerSaw := wrap(exchangeMux()), make(chan string, 1)
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			outerSaw <- fmt.Sprintln(r.Pattern, r.PathValue("id"), r.PathValue("more"), r.Form, r.Trailer, r.Host,
				r.RemoteAddr == "client", fmt.Sprintf("%T", r.Body))
		}()
		inner.ServeHTTP(w, r)
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Start()
	defer s.Close()
	seen := map[string]string{}
	for name, request := range exchanges {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
		_, _ = io.WriteString(conn, request)
		method, _, _ := strings.Cut(request, " ")
		if resp, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method}); err == nil {
			body, err := io.ReadAll(resp.Body)
			_ = resp.Body.Close()
			resp.Header.Del("Date")
			seen[name] = fmt.Sprintln(resp.Status, resp.Header, resp.Close, resp.TransferEncoding, string(body), err, resp.Trailer)
		}
		_ = conn.Close()
		seen[name] += <-outerSaw
	}
	return seen
}

func TestExchangesAreTheSameWithUsAsWithout(t *testing.T) {
	want := observe(t, func(h http.Handler) http.Handler { return h })
	if !strings.Contains(want["unannounced trailer"], "294") {
		t.Fatalf("without us: %q", want)
	}
	for name, listen := range map[string]func(*testing.T){
		"nobody listens": func(*testing.T) {},
		"recording":      func(t *testing.T) { diagtest.Record(t, "go.http") },
		"sampling":       func(t *testing.T) { t.Cleanup(activity.Watch(activity.Routes)) },
	} {
		t.Run(name, func(t *testing.T) {
			listen(t)
			for exchange, got := range observe(t, func(h http.Handler) http.Handler { return Middleware(h, Options{}) }) {
				if got != want[exchange] {
					t.Errorf("%s:\n%swithout us:\n%s", exchange, got, want[exchange])
				}
			}
		})
	}
}
