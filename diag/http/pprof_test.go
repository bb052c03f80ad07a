package diaghttp

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

// pprofTypes parses an answer as a profile, and returns its sample types.
func pprofTypes(a answer) (*profile.Profile, string) {
	a.t.Helper()
	p, err := profile.ParseData([]byte(a.want(http.StatusOK).body))
	if err != nil {
		a.t.Fatalf("%s: %v", a.asked, err)
	}
	var types []string
	for _, t := range p.SampleType {
		types = append(types, t.Type+"/"+t.Unit)
	}
	return p, strings.Join(types, " ")
}

func TestPprofServesWhatScrapersExpect(t *testing.T) {
	const (
		custom     = "example.com/shop.connections"
		memory     = "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes"
		contention = "contentions/count delay/nanoseconds"
	)
	if pprof.Lookup(custom) == nil {
		pprof.NewProfile(custom).Add(t, 0)
	}
	leaktest.Check(t)
	h := newHarness(t)
	for name, want := range map[string]string{
		"heap": memory, "allocs": memory, "mutex": contention, "block": contention,
		"goroutine": "goroutine/count", "threadcreate": "threadcreate/count", custom: custom + "/count",
	} {
		for _, query := range []string{"", "?gc=1&debug=0", "?seconds=0.01"} {
			if _, got := pprofTypes(h.get("/pprof/" + name + query)); got != want {
				t.Errorf("%s%s has %q, want %q", name, query, got, want)
			}
		}
		h.get("/pprof/").want(http.StatusOK, `href="./`+name+`?debug=1"`)
	}
	h.get("/pprof").want(http.StatusOK, "<h1>Profiles")
	h.get("/pprof/heap?debug=1").want(http.StatusOK, "heap profile: ", "# runtime.MemStats")
	h.get("/pprof/goroutine?debug=1").want(http.StatusOK, "goroutine profile: total")
	h.get("/pprof/goroutine?debug=2").want(http.StatusOK, "[running]:")

	address := fmt.Sprintf("%#x", reflect.ValueOf(pprofRoutes).Pointer())
	h.get("/pprof/symbol?1+"+address).want(http.StatusOK, "num_symbols: 1\n"+address, "pprofRoutes\n")
	h.post("/pprof/symbol", strings.Repeat("0x1+", 50_000)+address).want(http.StatusOK, "pprofRoutes\n")
}

func TestPprofErrorsReachItsUsers(t *testing.T) {
	h := newHarness(t)
	for _, c := range []struct {
		path   string
		status int
		says   string
	}{
		{"heep", http.StatusNotFound, "heap"},
		{"heap?seconds=0", http.StatusBadRequest, "seconds is 0"},
		{"heap?seconds=soon", http.StatusBadRequest, "soon"},
		{"heap?seconds=1&debug=1", http.StatusBadRequest, "leave debug out"},
		{"profile?second=1", http.StatusBadRequest, "seconds"},
		{"trace?seconds=-1", http.StatusBadRequest, "seconds"},
		{"cmdline", http.StatusForbidden, "WithCmdline"},
	} {
		if a := h.get("/pprof/"+c.path).want(c.status, c.says); a.header.Get("X-Go-Pprof") != "1" {
			t.Errorf("%s: go tool pprof would not show this error: %v", c.path, a.header)
		}
	}
	h.post("/pprof/symbol", strings.Repeat("1", maxSymbolBytes+1)).want(http.StatusRequestEntityTooLarge, "several requests")
	h.wantNoSessions()

	allowed := newHarness(t, func(cfg *config.Server) { cfg.Cmdline = true })
	allowed.get("/pprof/cmdline").want(http.StatusOK, strings.Join(os.Args, "\x00"))
}

var pprofLock sync.Mutex

//go:noinline
func pprofWorkUnderLock() {
	pprofLock.Lock()
	for start := time.Now(); time.Since(start) < 2*time.Millisecond; {
	}
	runtime.Gosched() // lets the other worker queue up, even with one processor
	pprofLock.Unlock()
}

// pingcap/tidb#30890: overlapping profiles all get their samples.
// golang/go#62358: they outlive the host's write timeout.
func TestPprofCallersOverlap(t *testing.T) {
	leaktest.Check(t)
	h := newHarness(t, func(host *httptest.Server) { host.Config.WriteTimeout = 300 * time.Millisecond })
	keepBusy(t, pprofWorkUnderLock)
	keepBusy(t, pprofWorkUnderLock)
	var callers sync.WaitGroup
	for range 3 {
		for _, name := range []string{"profile", "mutex", "block"} {
			callers.Go(func() {
				p, types := pprofTypes(h.get("/pprof/" + name + "?seconds=1"))
				if !strings.Contains(p.String(), "pprofWorkUnderLock") || name == "profile" && types != "samples/count cpu/nanoseconds" {
					t.Errorf("%s lacks the workload, or has the wrong types:\n%.2000s", name, p)
				}
			})
		}
		callers.Go(func() { h.get("/pprof/trace?seconds=0.5").want(http.StatusOK, " trace\x00", "pprofWorkUnderLock") })
	}
	callers.Wait()
}

func TestCloseEndsPprofWindows(t *testing.T) {
	leaktest.Check(t)
	h := newHarness(t, withShortGrace)
	var callers sync.WaitGroup
	for _, name := range []string{"mutex", "trace"} {
		callers.Go(func() {
			if response, err := h.host.Client().Do(h.request(t.Context(), http.MethodGet, "/pprof/"+name+"?seconds=1h", "")); err == nil {
				<-t.Context().Done()
				_ = response.Body.Close()
			}
		})
	}
	t.Cleanup(callers.Wait)
	h.eventually("both are on", func() bool { return runtime.SetMutexProfileFraction(-1) > 0 && trace.IsEnabled() })
	if err := h.server.Close(); err != nil || runtime.SetMutexProfileFraction(-1) > 0 || trace.IsEnabled() {
		t.Errorf("Close returned %v, with a mutex fraction of %d and tracing %v", err, runtime.SetMutexProfileFraction(-1), trace.IsEnabled())
	}
}

// Alloy and Parca send a scrape job's parameters to every profile.
func TestEveryPprofProfileTakesTheEngine(t *testing.T) {
	h := newHarness(t)
	for _, name := range []string{"heap", "allocs", "goroutine", "mutex", "block", "threadcreate"} {
		pprofTypes(h.get("/pprof/" + name + "?engine=perf&hz=99"))
	}
	h.get("/pprof/trace?seconds=0.01&engine=perf").want(http.StatusOK, " trace\x00")
}

var pprofKept []byte

//go:noinline
func pprofAllocate() { pprofKept = make([]byte, 32<<20) }

func TestPprofProfilesTakeOurFormats(t *testing.T) {
	pprofAllocate()
	defer func() { pprofKept = nil }()
	h := newHarness(t)
	h.get("/pprof/heap?gc=1&format=top&func=pprofAllocate").want(http.StatusOK, "Live memory of", "32.0MiB in 1 objects", "pprofAllocate")
	h.get("/pprof/allocs?format=top&func=pprofAllocate").want(http.StatusOK, "Allocated memory of", "pprofAllocate")
	h.get("/pprof/heap?format=folded").want(http.StatusOK, "pprofAllocate 33554432\n")
	h.get("/pprof/heap?format=html").want(http.StatusOK, "pprofAllocate", "bytes")
	h.get("/pprof/goroutine?format=top&rows=0").want(http.StatusOK, "The goroutine profile of", "TestPprofProfilesTakeOurFormats")
	h.get("/pprof/mutex?seconds=0.01&format=top").want(http.StatusOK, "The delay profile of", "mutex profile was switched on")
	if _, types := pprofTypes(h.get("/pprof/heap?mode=alloc")); types != "alloc_objects/count alloc_space/bytes" {
		t.Errorf("mode=alloc has %s", types)
	}
	h.get("/pprof/goroutine?mode=live").want(http.StatusBadRequest, "heap and allocs")
	h.get("/pprof/heap?format=ndjson").want(http.StatusBadRequest, "format=top")
	h.get("/pprof/heap?format=top&debug=1").want(http.StatusBadRequest, "leave debug out")
}

func TestSampleShowsAllocations(t *testing.T) {
	h := newHarness(t)
	stop := keepBusy(t, func() {
		pprofAllocate()
		runtime.GC()
	})
	defer func() { stop(); pprofKept = nil }()
	h.eventually("the site is seen", func() bool {
		return strings.Contains(h.get("/sample?mode=alloc&seconds=0.2&format=top").want(http.StatusOK, "Allocated memory of").body, "pprofAllocate")
	})
	h.get("/sample?mode=live&seconds=0.1&format=folded").want(http.StatusOK, "pprofAllocate ")
}
