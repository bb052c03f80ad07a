package diaghttp

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

// golang/go#14797: HTTP/2 cannot be hijacked, so NDJSON must stream over it.
func TestNDJSONIsLive(t *testing.T) {
	for proto, options := range map[int][]any{1: nil, 2: {withHTTP2}} {
		t.Run(fmt.Sprint("HTTP", proto), func(t *testing.T) {
			h := newHarness(t, options...)
			session := h.start("providers=Shop")
			orderPlaced.Write(order{ID: 1})
			stream := h.open(session + "/events")
			if stream.proto != proto || stream.header.Get("X-Accel-Buffering") != "no" || stream.header.Get("Content-Encoding") != "identity" {
				t.Errorf("HTTP/%d with %v", stream.proto, stream.header)
			}
			for id := range int64(3) {
				if got := stream.next(); got.Fields.ID != id+1 || got.Seq != uint64(id+1) {
					t.Fatalf("got %+v", got)
				}
				orderPlaced.Write(order{ID: id + 2})
			}
			h.stop(session)
			if got := summary(stream.rest()); got != "4 End" {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestEventsFilters(t *testing.T) {
	h := newHarness(t)
	session := h.start("providers=Shop")
	live := h.open(session + "/events")
	var times []string
	for id, sku := range []string{"hat", "shoe", "top hat"} {
		orderPlaced.Write(order{ID: int64(id + 1), SKU: sku})
		times = append(times, live.next().Time.Format(time.RFC3339Nano))
	}
	for query, want := range map[string]string{
		"follow=false":     "1 2 3",
		"follow=0&after=2": "3",
		"follow=false&where=Shop/OrderPlaced sku~hat": "1 3",
		"follow=false&last=1h":                        "1 2 3",
		"follow=false&from=" + times[1]:               "2 3",
		"from=" + times[1] + "&to=" + times[2]:        "2",
	} {
		if got := summary(h.get(session + "/events?" + query).lines()); got != want {
			t.Errorf("%s gives %q, want %q", query, got, want)
		}
	}
	h.get(session+"/events?after=-1").want(400, "after: ")
	h.get(session+"/events?where=Shop/OrderPlaced skew = 1").want(400, "sku")
	h.get(session+"/events?last=1s&from=-1s").want(400, "only one")

	// A stopped recording's last moments are counted from where it stopped.
	h.stop(session)
	began, _ := time.Parse(time.RFC3339Nano, times[0])
	last := time.Since(began) + 50*time.Millisecond
	time.Sleep(100 * time.Millisecond)
	if got := summary(h.get(fmt.Sprint(session, "/trace?format=ndjson&last=", last.Seconds())).lines()); got != "1 2 3 End" {
		t.Errorf("last gives %q", got)
	}
}

func TestWebSocket(t *testing.T) {
	h := newHarness(t)
	session := h.start("providers=Shop")
	conn := h.webSocket(session + "/events")
	orderPlaced.Write(order{ID: 1, SKU: "not UTF-8: \xff"})
	if _, message, err := conn.ReadMessage(); err != nil || summary(parseLines(t, string(message))) != "1" || strings.Contains(string(message), "\xff") {
		t.Fatalf("got %q, %v", message, err)
	}
	orderPlaced.Write(order{ID: 2})
	h.stop(session)
	if got := summary(readToClose(t, conn, websocket.CloseNormalClosure)); got != "2 End" {
		t.Errorf("got %s", got)
	}
	if got := summary(readToClose(t, h.webSocket(session+"/events?after=1"), websocket.CloseNormalClosure)); got != "2 End" {
		t.Errorf("resumed: %s", got)
	}
	h.wantStreams(0)

	_, refusal := h.dial("/sessions/nothing/events")
	refusal.want(404)
	h.get(session+"/events", "Connection", "Upgrade", "Upgrade", "websocket").want(400, "version", "NDJSON")
	// arl/statsviz#45: a proxy dropped the upgrade.
	h.get(session+"/events", "Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==").want(400, "proxy", "NDJSON")
}

func TestWebSocketEndsWithItsClient(t *testing.T) {
	h := newHarness(t)
	session := h.start("providers=Shop")
	for name, c := range map[string]struct {
		act  func(*websocket.Conn) error
		code int
	}{
		"leaves": {func(conn *websocket.Conn) error { return conn.Close() }, 0},
		"says goodbye": {func(conn *websocket.Conn) error {
			return conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""))
		}, websocket.CloseNormalClosure},
		"says too much": {func(conn *websocket.Conn) error {
			return conn.WriteMessage(websocket.TextMessage, make([]byte, maxMessageBytes+1))
		}, websocket.CloseMessageTooBig},
	} {
		conn := h.webSocket(session + "/events")
		if err := c.act(conn); err != nil {
			t.Fatal(name, err)
		}
		if c.code != 0 {
			readToClose(t, conn, c.code)
		}
		h.wantStreams(0)
	}
}

func TestWebSocketPings(t *testing.T) {
	h := newHarness(t, func(s *Server) { s.timing.ping, s.timing.stall = 20*time.Millisecond, time.Second })
	session := h.start("providers=Shop")
	h.webSocket(session + "/events") // never reads, so it answers no ping
	live := h.webSocket(session + "/events")
	pings, pong := 0, live.PingHandler()
	live.SetPingHandler(func(data string) error {
		// By now the stream has outlived the read deadline that it began with.
		if pings++; pings == 60 {
			h.wantStreams(1)
			h.stop(session)
		}
		return pong(data)
	})
	if got := summary(readToClose(t, live, websocket.CloseNormalClosure)); got != "End" {
		t.Errorf("got %s", got)
	}
}

// wantExactCount checks that lines account for every offered event, and returns the losses by cause.
func wantExactCount(t *testing.T, lines []line, offered int) map[string]uint64 {
	t.Helper()
	lost, counted := map[string]uint64{}, uint64(0)
	for _, l := range lines[:len(lines)-1] {
		if l.Event == "Lost" {
			lost[l.Fields.Cause] += l.Fields.Count
			counted += l.Fields.Count
		} else {
			counted++
		}
		if l.Seq != counted {
			t.Fatalf("%s has seq %d after %d events", l.Event, l.Seq, counted)
		}
	}
	if end := lines[len(lines)-1]; end.Event != "End" || end.Fields.Offered != uint64(offered) || counted != uint64(offered) {
		t.Fatalf("%d were offered and %d counted, ending in %s with %d", offered, counted, end.Event, end.Fields.Offered)
	}
	return lost
}

// dotnet/coreclr#23414: loss was invisible.
func TestTinyBufferCountsExactly(t *testing.T) {
	h := newHarness(t)
	session := h.start("providers=Shop&buffer=1k")
	stream := h.open(session + "/events")
	offered := 0
	h.eventually("an event is dropped", func() bool {
		offered += writeBulkyOrders()
		var s sessionObject
		h.get(session).json(&s)
		return s.Dropped > 0
	})
	final := h.stop(session)
	lost := wantExactCount(t, stream.rest(), offered)
	if lost["dropped"] == 0 || lost["evicted"] == 0 && lost["dropped"] != final.Dropped {
		t.Errorf("the stream lost %v; the session says %+v", lost, final)
	}
}

// dotnet/diagnostics#5628: stop hung on a reader that had gone.
// dotnet/coreclr#25095: a blocked reader held up the writers.
func TestStalledClientHoldsUpNobody(t *testing.T) {
	h := newHarness(t)
	session := h.start("providers=Shop&buffer=32MiB&retain=1MiB")
	stalled, stalledSocket := h.open(session+"/events"), h.webSocket(session+"/events")
	attentive := h.open(session + "/events?where=Shop/OrderFailed")

	offered := writeBulkyOrders() + 1
	orderFailed.Write(order{ID: -1})
	for attentive.next().Fields.ID != -1 {
	}
	if final := h.stop(session); final.Offered != uint64(offered) || final.Evicted == 0 {
		t.Errorf("the session says %+v", final)
	}
	for _, lines := range [][]line{stalled.rest(), readToClose(t, stalledSocket, websocket.CloseNormalClosure)} {
		if lost := wantExactCount(t, lines, offered); lost["evicted"] == 0 {
			t.Errorf("the stalled client lost %v", lost)
		}
	}
}

// bulkySession returns a running session that holds more than a connection can buffer.
func (h *harness) bulkySession() string {
	h.t.Helper()
	session := h.start("providers=Shop&buffer=32MiB")
	stream := h.open(fmt.Sprint(session, "/events?after=", writeBulkyOrders()-1))
	stream.next()
	stream.close()
	h.wantStreams(0)
	return session
}

func TestStalledClientIsCutOff(t *testing.T) {
	for _, options := range [][]any{nil, {withHTTP2}} {
		h := newHarness(t, append(options, func(s *Server) { s.timing.stall = 500 * time.Millisecond })...)
		session := h.bulkySession()
		stream, download := h.open(session+"/events"), h.open(session+"/trace?format=ndjson")
		if options == nil {
			h.webSocket(session + "/events")
		}
		h.wantStreams(0)
		for _, s := range []*openStream{stream, download} {
			if _, err := io.Copy(io.Discard, s.body); err == nil {
				t.Error("a response that was cut off looks whole")
			}
		}
	}
}

// golang/go#62358: WriteTimeout refused long profiles.
func TestStreamsOutliveTheHostsTimeouts(t *testing.T) {
	const timeout = 500 * time.Millisecond
	// Each has an event of its own, so that they can wait side by side.
	for name, c := range map[string]struct {
		secure    bool
		providers string
		event     *eventpipe.Event[order]
	}{"HTTP1": {false, "Shop:1", orderPlaced}, "HTTP2": {true, "Shop:2", orderFailed}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t, func(host *httptest.Server) {
				host.EnableHTTP2, host.Config.ReadTimeout, host.Config.WriteTimeout = c.secure, timeout, timeout
				host.Config.IdleTimeout = patience
			}, func(s *Server) { s.timing.stall = timeout }) // nor is a quiet stream a stalled one
			session := h.start("providers=" + c.providers)
			stream := h.open(session + "/events")
			var conn *websocket.Conn
			if !c.secure {
				conn = h.webSocket(session + "/events")
			}
			h.post("/trace", "providers=Shop&format=top&duration=1s").want(200)
			c.event.Write(order{ID: 1})
			h.stop(session)
			if got := summary(stream.rest()); got != "1 End" {
				t.Errorf("NDJSON: %s", got)
			}
			if conn != nil && summary(readToClose(t, conn, websocket.CloseNormalClosure)) != "1 End" {
				t.Error("the WebSocket lost its last event")
			}
		})
	}
}

type opaqueWriter struct{ http.ResponseWriter }

type unwrappableWriter struct{ http.ResponseWriter }

func (w unwrappableWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func wrapping(wrap func(http.ResponseWriter) http.ResponseWriter) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(wrap(w), r) })
	}
}

// gorilla/websocket#871: wrapped writers broke upgrades.
func TestWrappedWriters(t *testing.T) {
	h := newHarness(t, wrapping(func(w http.ResponseWriter) http.ResponseWriter { return unwrappableWriter{unwrappableWriter{w}} }))
	session := h.start("providers=Shop")
	conn, stream := h.webSocket(session+"/events"), h.open(session+"/events")
	orderPlaced.Write(order{ID: 1})
	stream.next()
	h.stop(session)
	if got := summary(readToClose(t, conn, websocket.CloseNormalClosure)); got != "1 End" {
		t.Errorf("got %s", got)
	}

	h = newHarness(t, wrapping(func(w http.ResponseWriter) http.ResponseWriter { return opaqueWriter{w} }),
		func(host *httptest.Server) { host.Config.WriteTimeout = time.Minute })
	session = h.start("providers=Shop")
	_, refusal := h.dial(session + "/events")
	refusal.want(501, "Unwrap", "NDJSON")
	h.get(session+"/events").want(501, "Unwrap", "follow=false")
	h.get("/sample?seconds=61").want(501, "WriteTimeout of 1m0s", "Unwrap")
	// What can work without flushing does.
	h.get(session + "/events?follow=false").want(200)
	h.get("/trace?providers=Shop&duration=10ms&format=ndjson").want(200, `"End"`)
}

func TestUnderTimeoutHandler(t *testing.T) {
	h := newHarness(t, func(next http.Handler) http.Handler { return http.TimeoutHandler(next, time.Minute, "") })
	for path, cause := range map[string]string{"/trace?duration=1s": "cannot stream", "/sample?seconds=61": "ends this request"} {
		if refusal := h.get(path).want(501, cause, "TimeoutHandler"); refusal.header.Get("X-Diag-Session") != "" {
			t.Errorf("%s started a session before it failed", path)
		}
	}
	session := h.start("providers=Shop")
	h.get(session+"/events").want(501, "TimeoutHandler")
	orderPlaced.Write(order{ID: 1})
	h.stop(session)
	h.get(session+"/trace?format=ndjson").want(200, "OrderPlaced")
}

func TestStreamLimit(t *testing.T) {
	h := newHarness(t)
	session := h.start("providers=Shop")
	var last *openStream
	for range maxStreams {
		last = h.open(session + "/events")
	}
	h.get(session+"/events").want(429, "256")
	h.get("/trace").want(429, "256")
	h.get(session).want(200) // a server that is full can still be controlled
	last.close()
	h.wantStreams(maxStreams - 1)
	h.get(session + "/events?follow=false").want(200)
}
