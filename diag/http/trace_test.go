package diaghttp

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/diag/sampler"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

func TestTraceStreamsAndLeavesNoSession(t *testing.T) {
	h := newHarness(t)
	trace := h.open("/trace?providers=Shop&format=ndjson&duration=1h")
	orderPlaced.Write(order{ID: 1})
	trace.next()
	orderPlaced.Write(order{ID: 2})
	h.stop("/sessions/" + trace.header.Get("X-Diag-Session"))
	if got := summary(trace.rest()); got != "2 End" {
		t.Errorf("got %s", got)
	}
	h.wantNoSessions()
}

func TestTraceThatCouldGiveNothingIsRefusedAtOnce(t *testing.T) {
	h := newHarness(t)
	h.get("/trace?duration=1h&providers=Shop&format=gotrace").want(400, "go.sched")
	h.get("/sample?duration=1h&format=gotrace").want(400, "go.sched")
	h.get("/trace?duration=1h&where=Shop/OrderPlaced").want(400, "where: ", "add it to providers")
	h.wantNoSessions()
	h.get("/trace?duration=10ms&providers=Shop&where=Shop/OrderPlaced").want(200)
	// With no providers named, the format brings the one that it needs.
	h.get("/trace?duration=50ms&format=gotrace").want(200, " trace\x00")
}

func TestDotnetMonitorsTraceRequest(t *testing.T) {
	h := newHarness(t)
	const body = `{
		"Providers": [{"Name": "Shop", "EventLevel": "Error", "Keywords": "0xF", "Arguments": {}}],
		"RequestRundown": true,
		"BufferSizeInMB": 1024
	}`
	got := h.do("POST", "/trace?durationSeconds=0.05", body, "Content-Type", "application/json").want(200)
	if !strings.HasPrefix(got.body, "Nettrace") || !strings.HasSuffix(got.header.Get("Content-Disposition"), `.nettrace"`) {
		t.Errorf("got %v %.20q", got.header, got.body)
	}

	endless := h.open("/trace?providers=Shop&durationSeconds=-1")
	if got := h.get("/sessions/"+endless.header.Get("X-Diag-Session")).want(200, `"running"`); regexp.MustCompile(`"durationNs":[1-9]`).MatchString(got.body) {
		t.Errorf("durationSeconds=-1 has an end: %s", got.body)
	}
	h.get("/sample?seconds=-1").want(400, "negative")
	h.post("/sessions", "duration=-1").want(400, "negative")
}

func TestDownloadInEveryFormat(t *testing.T) {
	h := newHarness(t)
	session := h.start(`{"providers":"Shop","name":"a\"\r\nSet-Cookie: b"}`)
	orderFailed.Write(order{ID: 1})
	h.stop(session)
	for _, format := range export.Formats() {
		got := h.get(session + "/trace?format=" + strings.ToUpper(format.Name))
		if format.Name == "gotrace" {
			if got.status < 400 || got.status > 499 || !strings.Contains(got.body, "go.sched") {
				t.Errorf("gotrace without go.sched gives %d %s", got.status, got.body)
			}
			continue
		}
		got.want(200)
		name := got.header.Get("Content-Disposition")
		if got.body == "" || got.header.Get("Content-Type") != format.ContentType || !strings.HasSuffix(name, format.Extension+`"`) || strings.Contains(name, "Cookie") {
			t.Errorf("%s: %d bytes with %v", format.Name, len(got.body), got.header)
		}
	}
	if policy := h.get(session + "/trace?format=html").header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "sandbox allow-scripts") {
		t.Errorf("the flame graph runs under %s", policy)
	}
	h.get(session+"/trace?format=folded").want(200, "TestDownloadInEveryFormat")
}

func TestExportLimit(t *testing.T) {
	h := newHarness(t, withRoutes(route{method: "GET", path: "/slow", handle: func(c *call) error {
		if err := c.beginExport(); err != nil {
			return err
		}
		_ = c.w.Flush()
		return c.sleep(patience)
	}}), func(s *Server) { s.timing.turn = 10 * time.Millisecond })
	session := h.start("providers=Shop")
	var exports []*openStream
	for range maxExports {
		exports = append(exports, h.open("/slow"))
	}
	h.get(session+"/trace?format=top").want(429, "4 exports")
	h.get(session + "/trace?format=ndjson").want(200)
	for _, e := range exports {
		e.close()
	}
	h.eventually("a turn is free", func() bool { return h.get(session+"/trace?format=top").status == 200 })
}

var spun atomic.Uint64

//go:noinline
func spinForSample() { spun.Store(churn(spun.Load())) }

// churn is small enough to be inlined.
func churn(x uint64) uint64 {
	for range 1 << 18 {
		x = x*6364136223846793005 + 1
	}
	return x
}

func spinWithLabels() {
	pprof.Do(context.Background(), pprof.Labels("tenant", "a", "route", "GET /spin"), func(context.Context) { spinForSample() })
}

func TestGoToolPprofOpensSample(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil || testing.Short() {
		t.Skip("needs the go command, and time for it to build pprof")
	}
	h := newHarness(t, withToken("s3cret"))
	tool := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", append([]string{"tool", "pprof"}, args...)...)
		cmd.Env = append(os.Environ(), "PPROF_TMPDIR="+t.TempDir())
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	address := strings.Replace(h.url, "://", "://:s3cret@", 1)
	if out := tool("-top", address+"/sample?hz=0"); !strings.Contains(out, "1 to 10000") {
		t.Errorf("the cause of an error is not shown:\n%s", out)
	}
	keepBusy(t, spinWithLabels)
	out := tool("-traces", "-lines", "-seconds=1", address+"/sample?duration=1h")
	for _, want := range []string{`Type: cpu`, `tenant:  a`, `\.churn \S*trace_test.go:\d+.* \(inline\)\n.*\.spinForSample `} {
		if !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("nothing matches %s in:\n%.3000s", want, out)
		}
	}
}

// pingcap/tidb#30890: two features fought over the profiler.
func TestOverlappingSamples(t *testing.T) {
	h := newHarness(t)
	keepBusy(t, spinWithLabels)
	var requests sync.WaitGroup
	for query, found := range map[string]bool{
		"hz=200": true, "label=tenant=a": true, "route=/spin": true, "func=spinFor": true,
		"label=tenant=a&label=tenant=b": false, "route=/other": false, "func=nothingLikeIt": false,
	} {
		requests.Go(func() {
			t.Run(query, func(t *testing.T) {
				h := &harness{t, h.server, h.host, h.url}
				if got := h.get("/sample?seconds=1&format=folded&" + query).want(200); strings.Contains(got.body, "spinForSample") != found {
					t.Errorf("got %s", got.body)
				}
			})
		})
	}
	p, err := profile.ParseData([]byte(h.get("/sample?seconds=1").want(200).body))
	requests.Wait()
	if err != nil {
		t.Fatal(err)
	}
	if text := p.String(); !strings.Contains(text, "spinForSample") || !strings.Contains(text, "trace_test.go:") || !strings.Contains(text, "tenant:[a]") {
		t.Errorf("the profile lacks the function, its line or its label:\n%s", text)
	}
	h.wantNoSessions()
}

func TestWallSampleHidesIdleGoroutinesUnlessAsked(t *testing.T) {
	h := newHarness(t)
	// The test's main goroutine waits for this test, and does nothing else.
	const idle = "testing.(*M).Run"
	h.get("/sample?mode=wall&seconds=0.2&format=folded&showIdle").want(200, idle)
	if got := h.get("/sample?mode=wall&seconds=0.2&format=folded").want(200); strings.Contains(got.body, idle) {
		t.Errorf("got %s", got.body)
	}
}

// fgprof kept sampling at a full core for a request that had been dropped.
func TestSamplingEndsWhenItsClientLeaves(t *testing.T) {
	h := newHarness(t)
	for _, mode := range []string{"cpu", "wall"} {
		conn := h.raw("GET /debug/diag/sample?seconds=1h&mode=" + mode + " HTTP/1.1\r\nHost: localhost\r\n\r\n")
		h.eventually("sampling starts", func() bool { return strings.HasPrefix(h.get("/sample/status").body, fmt.Sprintf(`{"mode":%q`, mode)) })
		_ = conn.Close()
		h.wantNoSessions()
		h.eventually("sampling stops", func() bool { return sampler.Status(pipe.Key{}).Mode == "none" })
	}
}

func TestErrorsForPprofAreText(t *testing.T) {
	h, locked := newHarness(t), newHarness(t, withToken("s3cret"))
	for _, got := range []answer{
		h.get("/sample?hz=0").want(400, "1 to 10000"),
		h.get("/sample?engine=steam").want(400, "steam"),
		h.get("/sample?mode=heap").want(400, "wall"),
		h.get("/sample?secnds=1").want(400, `"seconds"`),
		h.get("/sessions/nothing/trace?format=pprof").want(404),
		h.post("/trace", `{"Format":"pprof","providers":"Nobody"}`).want(400, "Nobody"),
		locked.get("/sample").want(401, "token"),
	} {
		if got.header.Get("X-Go-Pprof") != "1" || !strings.HasPrefix(got.header.Get("Content-Type"), "text/plain") {
			t.Errorf("%s: go tool pprof would not show an error with %v", got.asked, got.header)
		}
	}
	if got := h.get("/sample?hz=0&format=top").want(http.StatusBadRequest); got.header.Get("Content-Type") != problemType {
		t.Errorf("got %v", got.header)
	}
	h.wantNoSessions()
}
