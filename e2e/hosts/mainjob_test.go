//go:build linux

// Package hosts runs the main job in the places where diagpipe really lives: in
// other routers, behind nginx, in the builds that people make, in a fresh module.
package hosts

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/internal/format/nettrace"
)

// target is a server whose host writes Shop events and uses some CPU.
type target struct {
	url    string // up to and including the prefix
	token  string
	client *http.Client // nil means the default
	proto  int          // the major version of HTTP to expect; 2 has no WebSockets
	host   string       // the start of the name of a function that the host runs
}

func (g target) header() http.Header {
	if g.token == "" {
		return http.Header{}
	}
	return http.Header{"Authorization": {"Bearer " + g.token}}
}

func (g target) open(t *testing.T, method, url string, status int) *http.Response {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	r, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	r.Header = g.header()
	client := g.client
	if client == nil {
		client = http.DefaultClient
	}
	response, err := client.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != status || g.proto != 0 && response.ProtoMajor != g.proto {
		body, _ := io.ReadAll(response.Body)
		t.Fatalf("%s %s: %s %s, want %d: %s", method, url, response.Proto, response.Status, status, body)
	}
	return response
}

func (g target) read(t *testing.T, method, url string, status int) []byte {
	t.Helper()
	body, err := io.ReadAll(g.open(t, method, url, status).Body)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

// line is one record of a stream.
type line struct {
	Provider, Event string
	Fields          struct{ Count, Offered uint64 }
}

// follow reads a stream to its End, calls live at its first Shop event, and checks its sums.
func follow(t *testing.T, stream io.Reader, live func()) {
	t.Helper()
	var seen uint64
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		var l line
		if err := json.Unmarshal(lines.Bytes(), &l); err != nil {
			t.Fatalf("%v in %s", err, lines.Bytes())
		}
		switch {
		case l.Provider == "Shop":
			if seen++; live != nil {
				live()
				live = nil
			}
		case l.Provider != "diag":
			seen++
		case l.Event == "Lost":
			seen += l.Fields.Count
		case live != nil || seen != l.Fields.Offered:
			t.Fatalf("the stream accounts for %d events, and ends in %s", seen, lines.Bytes())
		default:
			return
		}
	}
	t.Fatalf("the stream has no End: %v", lines.Err())
}

// samplerStatus is the part of /sample/status that depends on where the host runs.
type samplerStatus struct{ Engine, Policy, PolicyReason string }

// mainJob starts a session, streams it both ways, samples the CPU, asks for an
// explanation and downloads the recording.
func mainJob(t *testing.T, g target) (status samplerStatus) {
	t.Helper()
	if page := g.read(t, "GET", g.url+"/", 200); !bytes.Contains(page, []byte("<title>")) {
		t.Errorf("the dashboard is %.100q", page)
	}
	location, err := g.open(t, "POST", g.url+"/sessions?providers=Shop,go.http,go.cpu,go.sched", 201).Location()
	if err != nil {
		t.Fatal(err)
	}
	session := location.String()

	sampleAndStop := func() {
		g.sample(t)
		if err := json.Unmarshal(g.read(t, "GET", g.url+"/sample/status", 200), &status); err != nil {
			t.Fatal(err)
		}
		g.read(t, "POST", session+"/stop", 200)
	}
	// Each stream must show an event before the session stops, or it is being buffered.
	follow(t, g.open(t, "GET", session+"/events", 200).Body, func() {
		if g.proto == 2 {
			sampleAndStop()
			return
		}
		conn, _, err := websocket.Dial(t.Context(), session+"/events", &websocket.DialOptions{HTTPClient: g.client, HTTPHeader: g.header()})
		if err != nil {
			t.Fatal(err)
		}
		messages := websocket.NetConn(t.Context(), conn, websocket.MessageText)
		defer messages.Close()
		follow(t, messages, sampleAndStop)
		if _, err := io.Copy(io.Discard, messages); err != nil {
			t.Errorf("the WebSocket did not close cleanly: %v", err)
		}
	})

	g.explain(t, session)
	recording, err := nettrace.NewReader(g.open(t, "GET", session+"/trace", 200).Body)
	if err != nil {
		t.Fatal(err)
	}
	providers := map[string]bool{}
	for r, err := recording.Next(); err == nil; r, err = recording.Next() {
		providers[r.Schema.Provider] = true
	}
	if !providers["Shop"] || !providers["go.http"] || !providers["diag"] {
		t.Errorf("the recording holds only %v", providers)
	}
	g.read(t, "DELETE", session, 204)

	var info struct{ Panics struct{ Last string } }
	if err := json.Unmarshal(g.read(t, "GET", g.url+"/info", 200), &info); err != nil || info.Panics.Last != "" {
		t.Errorf("/info: %v %s", err, info.Panics.Last)
	}
	return status
}

// sample takes profiles until one shows the host's code. On a busy machine the
// host may get too little CPU in one.
func (g target) sample(t *testing.T) {
	t.Helper()
	for range 20 {
		p, err := profile.Parse(g.open(t, "GET", g.url+"/sample?seconds=0.5", 200).Body)
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range p.Function {
			if strings.HasPrefix(f.Name, g.host) && strings.HasSuffix(f.Filename, ".go") {
				return
			}
		}
	}
	t.Errorf("no profile shows a function of %s", g.host)
}

func (g target) explain(t *testing.T, session string) {
	t.Helper()
	var list struct{ Requests []struct{ ID json.Number } }
	if err := json.Unmarshal(g.read(t, "GET", session+"/requests?limit=1000", 200), &list); err != nil {
		t.Fatal(err)
	}
	var answer []byte
	// The slowest come first, and on a busy machine they began before the trace did.
	for _, r := range slices.Backward(list.Requests) {
		answer = g.read(t, "GET", session+"/requests/"+r.ID.String(), 200)
		var e struct{ Traced bool }
		if json.Unmarshal(answer, &e) == nil && e.Traced {
			return
		}
	}
	t.Errorf("none of %d requests is explained from the execution trace: %s", len(list.Requests), answer)
}
