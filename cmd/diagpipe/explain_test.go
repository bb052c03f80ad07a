package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
)

func TestExplainFile(t *testing.T) {
	const file = "../../testdata/1-capture.nettrace"
	text := diagpipe(t, "explain", file).want(0, "GET /quote #", "refreshRates")
	if piped := start(t, bytes.NewReader(readFile(t, file)), "explain", "-").want(0); piped != text {
		t.Errorf("from standard input:\n%s\nfrom the file:\n%s", piped, text)
	}
	var report render.Report
	if err := json.Unmarshal([]byte(diagpipe(t, "explain", file, "--format", "json", "--limit", "1").want(0)), &report); err != nil || report.Explained != 1 {
		t.Fatalf("%d explained: %v", report.Explained, err)
	}
	slowest := report.Groups[0].Slowest
	diagpipe(t, "explain", file, fmt.Sprint(slowest.Request.ID)).want(0, slowest.Cause.Summary)
	diagpipe(t, "explain", file, "--route", "/nowhere").want(0, `No request matched the route "/nowhere"`)
	diagpipe(t, "explain", file, "999999").want(1, "no request or activity 999999")
	diagpipe(t, "explain", file, "hat").want(2, "is a number")
	diagpipe(t, "explain", file, "--seconds", "1").want(2, "use --last")
	diagpipe(t, "explain", filepath.Join(t.TempDir(), "none.nettrace")).want(1, "none.nettrace")
}

func dawdle() { time.Sleep(100 * time.Millisecond) }

func TestExplainServer(t *testing.T) {
	mux := http.NewServeMux()
	d := diag.Mount(mux, diag.WithToken(testToken))
	mux.HandleFunc("GET /slow", func(http.ResponseWriter, *http.Request) { dawdle() })
	server := httptest.NewServer(diag.Middleware(mux))
	defer server.Close()
	defer closeQuietly(d)
	send := func(method, path string) (location string) {
		req, err := http.NewRequestWithContext(t.Context(), method, server.URL+path, nil)
		if err != nil {
			t.Fatal(err)
		}
		req.SetBasicAuth("", testToken)
		resp, err := server.Client().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer closeQuietly(resp.Body)
		if url, err := resp.Location(); err == nil {
			return url.String()
		}
		return ""
	}

	session := send(http.MethodPost, "/debug/diag/sessions?providers=go.http,go.sched")
	live := diagpipe(t, "explain", server.URL, "--seconds", "1")
	eventually(t, "the command to end", func() bool {
		send(http.MethodGet, "/slow")
		select {
		case <-live.done:
			return true
		default:
			return false
		}
	})
	live.want(0, "GET /slow #", "dawdle (explain_test.go:")

	var report render.Report
	if err := json.Unmarshal([]byte(diagpipe(t, "explain", session, "--format=json", "--last=1m").want(0)), &report); err != nil {
		t.Fatal(err)
	}
	diagpipe(t, "explain", fmt.Sprint(session, "/requests/", report.Groups[0].Requests[0].ID)).want(0, "It slept")
	diagpipe(t, "explain", server.URL, "7").want(2, "add /sessions/ID")
}

// recordRequest serves one request of a service, and saves the recording.
func recordRequest(t *testing.T, name string, handler http.Handler, send func(url string)) (path string) {
	mux := http.NewServeMux()
	d := diag.Mount(mux, diag.WithAuthorizer(func(*http.Request) error { return nil }))
	defer closeQuietly(d)
	mux.Handle("GET /"+name, handler)
	server := httptest.NewServer(diag.Middleware(mux))
	defer server.Close()
	resp, err := server.Client().Post(server.URL+"/debug/diag/sessions?providers=go.http,go.sched", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	closeQuietly(resp.Body)
	send(server.URL + "/" + name)
	session, err := resp.Location()
	if err != nil {
		t.Fatal(err)
	}
	if resp, err = server.Client().Get(session.String() + "/trace"); err != nil {
		t.Fatal(err)
	}
	defer closeQuietly(resp.Body)
	data, err := io.ReadAll(resp.Body)
	path = filepath.Join(t.TempDir(), name+".nettrace")
	if err := errors.Join(err, os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestExplainSeveral(t *testing.T) {
	get := func(client *http.Client, r *http.Request, url string) {
		r, err := http.NewRequestWithContext(r.Context(), http.MethodGet, url, nil)
		if err != nil {
			t.Error(err)
		} else if resp, err := client.Do(r); err == nil {
			closeQuietly(resp.Body)
		}
	}
	// The shop's recording is over before the warehouse's begins, as if their clocks disagreed.
	var sent http.Header
	stub := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { sent = r.Header; dawdle(); dawdle(); dawdle() }))
	defer stub.Close()
	traced := &http.Client{Transport: diag.Transport(nil, diag.SendTraceparent())}
	outside := httptest.NewRequest(http.MethodGet, "/", nil)
	shop := recordRequest(t, "buy", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { get(traced, r, stub.URL+"/stock") }),
		func(url string) { get(http.DefaultClient, outside, url) })
	warehouse := recordRequest(t, "stock", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		for range 6 {
			dawdle()
		}
	}), func(url string) {
		r := httptest.NewRequest(http.MethodGet, url, nil)
		r.RequestURI, r.Header = "", sent
		if resp, err := http.DefaultClient.Do(r); err == nil {
			closeQuietly(resp.Body)
		}
	})

	text := diagpipe(t, "explain", warehouse, filepath.Join(t.TempDir(), "none.nettrace"), shop).want(0, "none.nettrace")
	first, rest, _ := strings.Cut(text, "\n")
	if !strings.HasPrefix(first, "1. GET /buy #") || !strings.Contains(first, "(stock.nettrace) served that call as GET /stock #") ||
		!strings.Contains(first, "dawdle (explain_test.go:") || strings.Contains(rest, "\n2. ") {
		t.Errorf("%s", text)
	}
	diagpipe(t, "explain", shop, warehouse, "--trace", sent.Get("Traceparent")).want(0, "served that call")
	diagpipe(t, "explain", shop, "--trace", "hat").want(2, "not a trace id")
	diagpipe(t, "explain", "none.nettrace", "neither.nettrace").want(1, "none.nettrace", "neither.nettrace")
}
