package diaghttp

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/serve/config"
)

func TestSessionLifecycle(t *testing.T) {
	h := newHarness(t)
	h.get("/sessions").want(200, `{"sessions":[],"allowWrite":"0x0","capacity":64}`)

	var s sessionObject
	created := h.post("/sessions", `{"providers":"Shop","name":"<b>one</b>"}`).want(201)
	created.json(&s)
	if s.State != "running" || s.Name != "<b>one</b>" || created.header.Get("Location") != "./sessions/"+s.ID {
		t.Fatalf("created %+v at %s", s, created.header.Get("Location"))
	}
	session := "/sessions/" + s.ID
	h.get("/sessions").want(200, s.ID, `"allowWrite":"0x1"`)
	orderPlaced.Write(order{ID: 1})
	orderPlaced.Write(order{ID: 2})

	for range 2 {
		if s = h.stop(session); s.State != "stopped" || s.Offered != 2 || s.Dropped != 0 {
			t.Errorf("stopped: %+v", s)
		}
	}
	// dotnet/runtime#36728: providers stayed on after stop.
	if orderPlaced.Enabled() {
		t.Error("the event is still enabled")
	}
	h.get("/sessions").want(200, s.ID, `"allowWrite":"0x0"`)
	if got := summary(h.get(session + "/events").lines()); got != "1 2 End" {
		t.Errorf("the recording holds %s", got)
	}

	h.do("DELETE", session, "").want(204)
	if gone := h.get(session); gone.status != 404 && gone.status != 410 {
		t.Errorf("a deleted session answers %d", gone.status)
	}
	h.get("/sessions/nothing").want(404, "nothing")
	h.wantNoSessions()
}

// dotnet/dotnet-monitor#2370: one session changed another's filter.
// dotnet/coreclr#25229: ids were reused, so a stale stop hit a newer session.
func TestSixtyFourSessions(t *testing.T) {
	h := newHarness(t)
	provider := eventpipe.NewProvider("Bits")
	var events []*eventpipe.Event[order]
	for bit := range 7 {
		events = append(events, eventpipe.NewEvent[order](provider, fmt.Sprint("Bit", bit), eventpipe.Options{Keywords: 1 << bit}))
	}
	sessions := make([]string, pipe.Slots)
	for i := range sessions {
		sessions[i] = h.start(fmt.Sprintf("providers=Bits:%x", i+1))
	}
	h.get("/sessions").want(200, `"allowWrite":"0xffffffffffffffff"`)
	if full := h.post("/sessions", "providers=Bits").want(429, "64"); full.header.Get("Retry-After") == "" {
		t.Error("the 429 has no Retry-After")
	}
	h.get("/trace?providers=Bits").want(429, "64")
	h.get("/sample").want(429, "64")

	for bit, e := range events {
		e.Write(order{ID: int64(bit)})
	}
	for i, session := range sessions {
		var want string
		for bit := range events {
			if (i+1)&(1<<bit) != 0 {
				want += fmt.Sprint(bit, " ")
			}
		}
		h.stop(session)
		if got := summary(h.get(session + "/events").lines()); got != want+"End" {
			t.Errorf("keywords %#x took %q, want %q", i+1, got, want+"End")
		}

		// Only the slot that was just freed can take this one.
		next := h.start("providers=Shop")
		h.do("DELETE", session, "").want(204)
		h.do("DELETE", session, "")
		h.get(next).want(200, `"running"`)
	}
}

func TestServersSeeOnlyTheirOwnSessions(t *testing.T) {
	mine, theirs := newHarness(t), newHarness(t)
	session := mine.start("providers=Shop")
	theirs.get("/sessions").want(200, `"sessions":[]`, `"allowWrite":"0x1"`)
	theirs.do("DELETE", session, "").want(404)
	if err := theirs.server.Close(); err != nil {
		t.Fatal(err)
	}
	mine.get(session).want(200, `"running"`)
}

// The ways that people really type a request, each beside its clean form.
func TestRequestsAsTyped(t *testing.T) {
	h := newHarness(t)
	settings := func(path, body string, headers ...string) string {
		t.Helper()
		var s map[string]any
		h.do("POST", path, body, headers...).want(201).json(&s)
		h.do("DELETE", fmt.Sprint("/sessions/", s["id"]), "").want(204)
		for _, key := range []string{"providers", "durationNs", "bufferBytes"} {
			if s[key] == nil {
				t.Fatalf("a session has no %s: %v", key, s)
			}
		}
		return fmt.Sprint(s["providers"], s["durationNs"], s["bufferBytes"])
	}
	utf16 := "\xFF\xFE" + strings.Join(strings.Split(`{"providers":"Shop"}`, ""), "\x00") + "\x00"
	seen := map[string]string{}
	for clean, typed := range map[string][]string{
		"providers=go.runtime,go.cpu,go.http,@request,@call&duration=10m": {"", "{}", "\r\n", `{"providers":null}`, "duration=&name="},
		"providers=Shop": {
			`{"providers":"Shop"}`, "\uFEFF" + `{"providers":"Shop"}`, "{\r\n  \"providers\": \"Shop\"\r\n}\r\n", utf16, `{"Providers":["Shop"]}`,
			"PROVIDERS=Shop\r\n", "providers=Shop,", "providers=Shop,Shop", "providers=Shop:0xFFFFFFFFFFFFFFFF", "?providers=Shop",
		},
		"providers=go.cpu:::hz%3D500%3Bengine%3Dauto": {"providers=go.cpu:::hz=500;engine=auto", "?providers=go.cpu:::hz=500;engine=auto"},
		"providers=shop,go.http": {
			"providers=shop, go.http", "?providers=shop,+go.http,", "providers=shop&providers=go.http", `{"providers":"shop","providers":"go.http"}`,
		},
		"providers=Shop:0x3:verbose":    {"providers=Shop:0x3:Verbose", "providers=Shop:3:5", "providers=Shop:1:2&providers=Shop:2:5"},
		"providers=Shop::informational": {"providers=Shop::info"},
		"providers=Shop::warning":       {"providers=Shop::warn"},
		"providers=Shop::verbose":       {"providers=Shop::debug", "providers=Shop:*:LogAlways"},
		"providers=Shop&duration=5s": {
			"providers=Shop&seconds=5", `{"providers":"Shop","duration":5}`, `{"providers":"Shop","duration":"5"}`, "providers=Shop\nduration=00:00:05",
			"providers=Shop&duration=00:00:00:05", "providers=Shop&seconds=5&duration=1h", "providers=Shop&durationSeconds=5", "providers=Shop&duration=5&duration=5s",
		},
		"providers=Shop&duration=500ms": {"providers=Shop&duration=0.5", `{"providers":"Shop","duration":5E-01}`},
		"providers=Shop&buffer=16777216": {
			"providers=Shop&buffer=16MB", "providers=Shop&buffer=16MiB", "providers=Shop&buffer=16m", `{"Providers":[{"Name":"Shop"}],"BufferSizeInMB":16}`,
		},
	} {
		want := settings("/sessions", clean)
		if other, same := seen[want]; same && !strings.Contains(clean+other, "::verbose") {
			t.Errorf("%s and %s both give %s", clean, other, want)
		}
		seen[want] = clean
		for _, form := range typed {
			path, body := "/sessions", form
			if strings.HasPrefix(form, "?") {
				path, body = path+form, ""
			}
			for _, contentType := range []string{"application/x-www-form-urlencoded", "application/json", ""} {
				if got := settings(path, body, "Content-Type", contentType); got != want {
					t.Errorf("%q as %q gives %s, want %s", form, contentType, got, want)
				}
			}
		}
	}

	want := settings("/sessions", "providers=Shop&duration=5s")
	const multipart = "--b\r\nContent-Disposition: form-data; name=\"providers\"\r\n\r\nShop\r\n--b--\r\n"
	for _, got := range []string{
		settings("/sessions/?duration=5", "providers=Shop"),
		settings("//sessions?duration=5", multipart, "Content-Type", "multipart/form-data; boundary=b"),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBadInputNamesTheCauseAndStartsNothing(t *testing.T) {
	h := newHarness(t)
	for body, cause := range map[string]string{
		"provider=Shop":                            `did you mean "providers"`,
		`{"duraton":5}`:                            `did you mean "duration"`,
		"providers=":                               "names no provider",
		`{"providers":[]}`:                         "names no provider",
		"providers=Shpo":                           "Shop",
		"providers=Shop::loud":                     "not a level",
		"providers=Shop:zz":                        "keywords",
		"providers=Shop,go.cpu:::hx=5":             "hz",
		"providers=Shop,go.cpu:::hz=0":             "hz",
		"duration=soon":                            "duration: ",
		"seconds=0":                                "forever",
		"duration=5&duration=6":                    "twice",
		`{"duration":[]}`:                          "one value",
		`{"duration":{"s":5}}`:                     "not a duration",
		"buffer=-1":                                "not a size",
		"retain=0":                                 "hold nothing",
		"name=100%":                                "%25",
		"name=" + strings.Repeat("n", 2000):        "1024 bytes",
		"stopOn=Shop/OrderPlacd":                   "OrderPlaced",
		"stopOn=Shop/OrderPlaced":                  "add it to providers",
		"providers=Shop:2&stopOn=Shop/OrderPlaced": "add it to providers",
		`{"providers":"Shop"`:                      "not valid",
		`{"providers":"Shop"} {}`:                  "not valid",
		`["Shop"]`:                                 "not a JSON object",
		`'{providers:Shop}'`:                       "cmd.exe",
	} {
		for _, path := range []string{"/sessions", "/trace"} {
			if got := h.post(path, body).want(400, cause); got.header.Get("Content-Type") != problemType {
				t.Errorf("%s: the error is of type %s", body, got.header.Get("Content-Type"))
			}
			if left := h.server.store.List(); len(left) != 0 || eventpipe.AllowWrite(pipe.Key{}) != 0 {
				t.Fatalf("%s %s left a session", path, body)
			}
		}
	}
	h.get("/trace?format=nettrac").want(400, "nettrace")
	h.get("/trace?func=main").want(400, "format=pprof")
	h.get("/info?verbose=1").want(400, "unknown parameter")
	h.get("/sesions").want(404, `did you mean "/sessions"`)
	h.get("/sessions/7/event").want(404, `did you mean "/sessions/7/events"`)
	if allow := h.do("PUT", "/sessions", "").want(405, "GET or POST").header.Get("Allow"); allow != "GET, HEAD, POST" {
		t.Errorf("Allow is %s", allow)
	}
	h.get("/sessions/7/stop").want(405, "use POST")
	h.do("POST", "/sessions", "x", "Content-Encoding", "gzip").want(415, "gzip")
	h.wantNoSessions()
}

func TestInputLimits(t *testing.T) {
	h := newHarness(t)
	fits := "providers=Shop" + strings.Repeat(" ", maxInputBytes-len("providers=Shop"))
	h.do("DELETE", h.start(fits), "").want(204)
	h.post("/sessions", fits+" ").want(413, "64KiB")
	h.post("/sessions?"+strings.Repeat("&", maxInputBytes+1), "").want(414, "64KiB")
	const head = "POST /debug/diag/sessions HTTP/1.1\r\nHost: localhost\r\n"
	// The refusal does not wait for a body that is announced as too large.
	h.rawAnswer(head+"Content-Length: 1000000000\r\n\r\n").want(413, "64KiB")
	h.rawAnswer(fmt.Sprintf("%sTransfer-Encoding: chunked\r\n\r\n%x\r\n%s \r\n0\r\n\r\n", head, len(fits)+1, fits)).want(413, "64KiB")

	var many strings.Builder
	for i := range 257 {
		fmt.Fprintf(&many, "p%d*,", i)
	}
	h.post("/sessions", "providers="+many.String()).want(400, "256")
	h.wantNoSessions()
}

func TestBodyTakenByMiddlewareIsNoticed(t *testing.T) {
	h := newHarness(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = r.ParseForm()
			next.ServeHTTP(w, r)
		})
	})
	h.post("/sessions", "providers=Shop").want(400, "in the query")
	h.wantNoSessions()
}

func TestHeadStartsNothing(t *testing.T) {
	h := newHarness(t, func(cfg *config.Server) { cfg.Cmdline = true })
	session := h.start("providers=Shop")
	id := strings.TrimPrefix(session, "/sessions/")
	for _, rt := range h.server.routes {
		if rt.method == http.MethodGet && (!strings.Contains(rt.path, "{") || strings.HasPrefix(rt.path, "/sessions/") && strings.Count(rt.path, "{") == 1) {
			if got := h.do("HEAD", strings.Replace(rt.path, "{id}", id, 1), "").want(200); got.header.Get("X-Diag-Session") != "" {
				t.Errorf("HEAD %s started a session", rt.path)
			}
		}
	}
	if got := h.do("HEAD", "/trace?format=ndjson&duration=1h", "").want(200).header.Get("Content-Type"); got != ndjsonType {
		t.Errorf("Content-Type is %s", got)
	}
	h.do("HEAD", "/trace?duration=soon", "").want(400)
	h.do("HEAD", "/sessions/nothing/events", "").want(404)
	h.do("HEAD", session+"/stop", "").want(405)
	if list := h.server.store.List(); len(list) != 1 || !orderPlaced.Enabled() {
		t.Errorf("%d sessions are left", len(list))
	}
}

func TestStopOn(t *testing.T) {
	h := newHarness(t)
	session := h.start("providers=Shop&stopOn=Shop/OrderPlaced sku ~ hat")
	stream := h.open(session + "/events")
	orderPlaced.Write(order{ID: 1, SKU: "shoe"})
	stream.next()
	h.get(session).want(200, `"running"`)
	orderPlaced.Write(order{ID: 2, SKU: "top hat"})
	if got := summary(stream.rest()); got != "2 End" {
		t.Errorf("got %s", got)
	}
}

func TestIdleSessionIsDeleted(t *testing.T) {
	h := newHarness(t)
	session := h.start("providers=Shop&idle=50ms")
	h.wantNoSessions()
	h.get(session).want(410, "reader")
}

// dotnet/diagnostics#1706: the duration was ignored under load.
func TestDurationHoldsInAFlood(t *testing.T) {
	h := newHarness(t)
	keepBusy(t, func() { orderPlaced.Write(order{}) })
	session := h.start("providers=Shop&duration=100ms&retain=1MiB")
	h.eventually("the session stops", func() bool { return strings.Contains(h.get(session).body, `"state":"stopped"`) })
	lines := h.get("/trace?providers=Shop&duration=100ms&retain=1MiB&format=ndjson&where=Shop/OrderFailed").lines()
	if end := lines[len(lines)-1]; end.Fields.Reason != "duration" || end.Fields.Offered == 0 {
		t.Errorf("the trace ends with %+v", end)
	}
}

// dotnet/dotnet-monitor#257: cancelled requests left a permanent 429.
func TestAbortedRequestsFreeTheirSlots(t *testing.T) {
	h := newHarness(t)
	// These connections get cut, so the requests that follow must not find them in their pool.
	leaving := &http.Client{Transport: &http.Transport{}}
	defer leaving.CloseIdleConnections()
	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			for i := range 125 {
				// Some leave before they are admitted, some while starting, and some mid-stream.
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i%5)*time.Millisecond+100*time.Microsecond)
				format := []string{"ndjson", "folded"}[client%2]
				if response, err := leaving.Do(h.request(ctx, "GET", "/trace?providers=Shop&duration=1h&format="+format, "")); err == nil {
					_ = response.Body.Close()
				}
				cancel()
			}
		})
	}
	clients.Wait()
	h.host.CloseClientConnections()
	h.wantStreams(0)
	h.wantNoSessions()
	for range pipe.Slots {
		h.eventually("a slot is free", func() bool { return h.post("/sessions", "providers=Shop").status == 201 })
	}
}

func FuzzInput(f *testing.F) {
	f.Add("providers=Shop:3:5;x&seconds=5", `{"Providers":[{"Name":"Shop"}],"label":["a=b",{"c":1}],"stopOn":"Shop/OrderPlaced ID > 1"}`, "")
	f.Add("showIdle", "\xFF\xFEa\x00=\x00", "text/plain")
	f.Add("", "--b\r\nContent-Disposition: form-data; name=\"buffer\"\r\n\r\n1m\r\n--b--\r\n", "multipart/form-data; boundary=b")
	params := traceRoutes()[0].params
	f.Fuzz(func(t *testing.T, query, body, contentType string) {
		pairs, err := formPairs(query)
		if err == nil {
			var more []pair
			more, err = bodyPairs([]byte(body), contentType)
			pairs = append(pairs, more...)
		}
		if err == nil {
			_, err = bind(params, pairs)
		}
		if err != nil && statusOf(err) != http.StatusBadRequest {
			t.Fatalf("%v gives status %d", err, statusOf(err))
		}
	})
}

func TestGetThatMeantPostIsToldSo(t *testing.T) {
	h := newHarness(t)
	h.get("/sessions?providers=Shop").want(400, `"providers"`, "with POST")
	h.get("/sessions?colour=red").want(400, "unknown parameter")
	h.wantNoSessions()
}
