package main

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime/pprof"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/terminal"
)

func TestNoAnswerSteersATerminal(t *testing.T) {
	const planted = "planted\x1b[2J\u009b\u202e\u2067\x7f"
	t.Chdir(t.TempDir())
	logger := slog.New(diag.LogHandler(slog.NewTextHandler(io.Discard, nil)))
	mux := http.NewServeMux()
	d := diag.Mount(mux, diag.WithToken(testToken))
	defer closeQuietly(d)
	mux.HandleFunc("/"+planted, func(w http.ResponseWriter, r *http.Request) {
		logger.ErrorContext(r.Context(), planted, planted, errors.New(planted+"\x9b"))
		pprof.SetGoroutineLabels(pprof.WithLabels(r.Context(), pprof.Labels(planted, planted)))
		for start := time.Now(); time.Since(start) < 20*time.Millisecond; {
		}
		w.WriteHeader(http.StatusInternalServerError)
	})
	server := httptest.NewServer(diag.Middleware(mux))
	defer server.Close()
	get := func(address string) string {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
		r.SetBasicAuth("", testToken)
		resp, err := server.Client().Do(r)
		if err != nil {
			t.Fatal(err)
		}
		defer closeQuietly(resp.Body)
		body, err := io.ReadAll(resp.Body)
		if err != nil {
			t.Fatal(address, err)
		}
		return string(body)
	}
	session := strings.TrimSpace(diagpipe(t, "sessions", server.URL, "start", "--providers", "go.runtime,go.cpu,go.http,go.log").want(0))
	for range 6 {
		get(server.URL + "/" + url.PathEscape(planted))
	}
	diagpipe(t, "sessions", session, "stop").want(0)
	file := planted + ".nettrace"
	diagpipe(t, "convert", session, "-o", file).want(0)

	shown := 0
	check := func(what, text string) {
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && r != '\t' && terminal.IsControl(r) }) {
			t.Errorf("%q gives %.2000q", what, text)
		}
		if strings.Contains(text, "planted") {
			shown++
		}
	}
	commands := []string{"report", "tail", "tail -f ndjson", "counters", "sessions", "sessions -f json", "explain --route " + planted}
	routes := []string{"", "/events", "/" + url.PathEscape(planted), "/trace?format=" + url.QueryEscape(planted), "/trace?format=pprof&mode=" + url.QueryEscape(planted)}
	for _, format := range []string{"text", "json"} {
		for command, route := range map[string]string{"diagnose": "/diagnose", "explain": "/requests", "goroutines": "/goroutines"} {
			commands, routes = append(commands, command+" -f "+format), append(routes, route+"?format="+format)
		}
		commands = append(commands, "diff -f "+format+" "+file, "diagnose -f "+format+" "+file)
	}
	for _, format := range export.Formats() {
		if !format.Binary {
			commands, routes = append(commands, "convert -o - -f "+format.Name), append(routes, "/trace?format="+format.Name)
		}
	}
	for _, route := range routes {
		check(route, get(session+route))
	}
	for _, command := range commands {
		for _, target := range []string{file, session} {
			in := diagpipe(t, append(strings.Fields(command), target)...)
			<-in.done
			check(command+" "+target, in.stdout.String()+in.stderr.String())
		}
	}
	if asked := len(routes) + 2*len(commands); shown < asked/3 {
		t.Errorf("only %d of %d answers hold the planted text", shown, asked)
	}
}
