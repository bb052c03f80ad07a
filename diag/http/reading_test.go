package diaghttp

import (
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

func TestReadsOfAFullServerEvictNothing(t *testing.T) {
	h := newHarness(t, func(cfg *config.Server) { cfg.MemoryLimit = 6 << 20 })
	path := h.start("providers=Shop,@request,go.sched")
	for i := range 500 {
		if orderFailed.Write(order{ID: int64(i), SKU: strings.Repeat("x", 2000)}); i%20 == 0 {
			h.get(path)
		}
	}
	before := h.stop(path)
	for limit := h.server.store.Limit(); limit.Take(4 << 10); {
		defer limit.Release(4 << 10)
	}
	for _, read := range []string{"/requests", "/explain", "/events", "/trace", "/trace?format=pprof&mode=events", "/trace?format=chrome", "/trace?format=gotrace"} {
		h.get(path + read).want(200)
	}
	h.get("/explain?seconds=0.05").want(200)
	h.get("/sample?seconds=0.05").want(200)
	var after sessionObject
	if h.get(path).want(200).json(&after); after != before {
		t.Errorf("reading made %+v of %+v", after, before)
	}
	h.eventually("the reads have given their memory back", func() bool { return h.server.store.Memory().Reading == 0 })
}

func TestBusyServerRefusesBeforeItRecords(t *testing.T) {
	h := newHarness(t, func(s *Server) { s.timing.turn = time.Millisecond })
	takeAllTurns := func() {
		for range maxExports {
			h.server.exports <- struct{}{}
		}
	}
	takeAllTurns()
	if id := h.get("/explain?seconds=3600").want(429, "exports at once").header.Get("X-Diag-Session"); id != "" {
		t.Errorf("it recorded session %s first", id)
	}
	for range maxExports {
		<-h.server.exports
	}

	// Once it records, it answers, however busy the server has become.
	go func() {
		for len(h.server.store.List()) == 0 && t.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
		takeAllTurns()
		for _, s := range h.server.store.List() {
			s.Stop(session.ReasonStopped)
		}
	}()
	h.get("/explain?seconds=3600").want(200)
}

func TestLongProfileSendsItsHeadersAtOnce(t *testing.T) {
	h := newHarness(t)
	for _, path := range []string{"/sample?seconds=90s", "/pprof/profile?seconds=90s", "/trace?format=pprof&duration=2m"} {
		h.open(path).close() // the client's patience is shorter than the profile
		h.wantNoSessions()
	}
}

func TestClosedServerIsNotKeptByItsHost(t *testing.T) {
	host := &http.Server{}
	var servers []weak.Pointer[Server]
	for range 3 {
		s, err := New(config.Server{})
		if err != nil {
			t.Fatal(err)
		}
		c := &call{host: host}
		if err := s.enter(c); err != nil {
			t.Fatal(err)
		}
		s.leave(c)
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
		servers = append(servers, weak.Make(s))
	}
	runtime.GC()
	for i, s := range servers {
		if s.Value() != nil {
			t.Errorf("server %d is still in memory", i)
		}
	}
	runtime.KeepAlive(host)
}

func TestCloseWhileATraceStartsStillEndsIt(t *testing.T) {
	h := newHarness(t)
	onSlowStart = func() {
		go h.server.Close() //nolint:errcheck // the harness's own Close reports it
		h.eventually("Close has begun", h.server.isClosed)
		time.Sleep(20 * time.Millisecond) // for it to stop the sessions that it can see
	}
	if got := summary(h.get("/trace?format=ndjson&providers=SlowStart").lines()); got != "End" {
		t.Errorf("the stream has %q", got)
	}
}

var (
	onSlowStart func()
	_           = eventpipe.NewBuiltin(pipe.Builtin{Name: "SlowStart", Start: func(*pipe.Listener) (func(), error) {
		if fn := onSlowStart; fn != nil {
			onSlowStart = nil
			fn()
		}
		return nil, nil
	}})
)

func TestTextIsUTF8OrHasAByteOrderMark(t *testing.T) {
	h := newHarness(t)
	wide := strings.Join(strings.Split("providers=Shop", ""), "\x00")
	h.post("/sessions", "\xFE\xFF\x00"+wide).want(201, `"Shop"`)
	h.post("/sessions", wide+"\x00").want(400, "UTF-16 with a byte-order mark")
}
